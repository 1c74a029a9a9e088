// A prebuilt JupyterLab extension that imports nothing, and so needs no bundler. The server does all the merging.
(() => {
  const POLL_MS = 2500;
  const ADOPTION = "application/vnd.labkit.adoption+json";
  const stampOf = (model) => model.getMetadata("labkit");
  const textOf = (cell) => [cell.source].flat().join("");
  const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

  // Edit the open notebook to match the merged one. Give up if typing has made the merge stale: the next poll retries.
  function apply(model, before, merged) {
    const shared = model.sharedModel;
    const saved = new Map(before.cells.map((cell) => [cell.id, cell]));
    const wanted = new Map(merged.cells.map((cell) => [cell.id, cell]));
    const isKept = (id) => wanted.has(id) && textOf(wanted.get(id)) === textOf(saved.get(id));
    if (!same(shared.cells.map((cell) => cell.getId()), [...saved.keys()])) return false;
    if (shared.cells.some((cell) => !isKept(cell.getId()) && cell.getSource() !== textOf(saved.get(cell.getId())))) {
      return false;
    }
    for (let index = shared.cells.length - 1; index >= 0; index--) {
      if (!wanted.has(shared.cells[index].getId())) shared.deleteCell(index);
    }
    merged.cells.forEach((cell, index) => {
      if (!saved.has(cell.id)) return shared.insertCell(index, cell);
      const open = shared.cells[index];
      if (cell.attachments && !same(cell.attachments, saved.get(cell.id).attachments)) open.setAttachments(cell.attachments);
      if (!isKept(cell.id)) open.setSource(textOf(cell));
      if (cell.metadata.tags && !same(cell.metadata.tags, open.getMetadata("tags"))) open.setMetadata("tags", cell.metadata.tags);
    });
    model.setMetadata("labkit", merged.metadata.labkit);
    return true;
  }

  async function catchUp(app, context) {
    const { contents } = app.serviceManager;
    const status = await contents.get(context.path, { content: false, hash: true });
    // Another hash means another writer, and JupyterLab will ask about that when the attendee saves.
    if (status.hash !== context.contentsModel.hash) return;
    if (!status.course_version || status.course_version === stampOf(context.model).version) return;
    const before = context.model.toJSON();
    await context.save();
    const merged = (await contents.get(context.path, { content: true })).content;
    if (merged.metadata.labkit.version === before.metadata.labkit.version) return;
    if (apply(context.model, before, merged)) {
      await context.save();
      const message = `${context.contentsModel.name} has been corrected. Your work is kept.`;
      app.commands.execute("apputils:notify", { message, type: "info", options: { autoClose: 20000 } });
    }
  }

  // Put each solution where its starter was, so that running all cells works, and keep the attempt above it.
  function adopt(model, answers) {
    const shared = model.sharedModel;
    for (const answer of answers) {
      const [id, fingerprint] = stampOf(model).cells[answer.position]?.split(" ") ?? [];
      const index = shared.cells.findIndex((cell) => cell.getId() === id);
      if (index < 0 || fingerprint !== answer.starter || shared.cells[index].getSource() === answer.text) continue;
      const cell = shared.cells[index];
      const attempt = cell.getSource().replace(/^/gm, "    ");
      shared.insertCell(index, { cell_type: "markdown", source: `**Your attempt.** The solution follows it.\n\n${attempt}` });
      cell.setSource(answer.text);
    }
  }

  function activate(app) {
    const watched = new WeakSet();
    async function poll() {
      for (const { context } of [...app.shell.widgets("main")]) {
        if (!context?.isReady || !context.model.cells || !stampOf(context.model)) continue;
        if (!watched.has(context)) {
          watched.add(context);
          context.sessionContext.iopubMessage.connect((_, message) => {
            const answers = message.content.data?.[ADOPTION];
            if (answers) adopt(context.model, answers);
          });
        }
        await catchUp(app, context).catch((error) => console.warn("labkit:", error));
      }
      setTimeout(poll, POLL_MS);
    }
    app.restored.then(poll);
  }

  const plugin = { id: "labkit-live:plugin", autoStart: true, activate };
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["labkit-live"] = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
})();
