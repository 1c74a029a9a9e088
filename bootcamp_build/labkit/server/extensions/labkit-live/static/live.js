// A prebuilt JupyterLab extension that imports nothing, and so needs no bundler. The server does all the merging.
(() => {
  const POLL_MS = 2500;
  const ADOPTION = "application/vnd.labkit.adoption+json";
  // The server sends these first.
  let words = {};
  const say = (key, values = {}) => (words[key] ?? "").replace(/\{(\w+)\}/g, (blank, name) => values[name] ?? blank);
  const stampOf = (model) => model.getMetadata("labkit");
  const textOf = (cell) => [cell.source].flat().join("");
  const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

  const idsOf = (shared) => shared.cells.map((cell) => cell.getId());

  // Our save can cross the attendee's, and JupyterLab would then ask about a file that has changed on disk.
  const savingInTurn = new WeakSet();
  function saveInTurn(context) {
    if (savingInTurn.has(context)) return;
    savingInTurn.add(context);
    const save = context.save.bind(context);
    let lastSave = Promise.resolve();
    context.save = () => (lastSave = lastSave.then(save, save));
  }

  function openContexts(app) {
    const contexts = new Set([...app.shell.widgets("main")].map((each) => each.context));
    const ready = [...contexts].filter((each) => each?.isReady);
    ready.forEach(saveInTurn);
    return ready;
  }

  // Notebook 7 has no place for notifications.
  function notify(app, message) {
    if (app.name === "JupyterLab") return app.commands.execute("apputils:notify", { message, type: "info", options: { autoClose: 20000 } });
    const note = Object.assign(document.createElement("div"), { textContent: message, role: "status", onclick: () => note.remove() });
    note.style = "position: fixed; right: 1em; bottom: 1em; z-index: 10000; max-width: 24em; padding: 0.8em; color: var(--jp-ui-font-color1); background: var(--jp-layout-color1); box-shadow: var(--jp-elevation-z6)";
    document.body.append(note);
    setTimeout(() => note.remove(), 20000);
  }

  // Edit the open notebook to match the merged one. Give up if typing has made the merge stale: the next poll retries.
  function apply(model, before, merged) {
    const shared = model.sharedModel;
    const saved = new Map(before.cells.map((cell) => [cell.id, cell]));
    const wanted = new Map(merged.cells.map((cell) => [cell.id, cell]));
    const isKept = (id) => wanted.has(id) && textOf(wanted.get(id)) === textOf(saved.get(id));
    if (!same(idsOf(shared), [...saved.keys()])) return false;
    if (shared.cells.some((cell) => !isKept(cell.getId()) && cell.getSource() !== textOf(saved.get(cell.getId())))) {
      return false;
    }
    for (let index = shared.cells.length - 1; index >= 0; index--) {
      if (!wanted.has(shared.cells[index].getId())) shared.deleteCell(index);
    }
    merged.cells.forEach((cell, index) => {
      if (!saved.has(cell.id)) return shared.insertCell(index, cell);
      const place = idsOf(shared).indexOf(cell.id);
      if (place !== index) shared.moveCell(place, index);
      const open = shared.cells[index];
      if (cell.attachments && !same(cell.attachments, saved.get(cell.id).attachments)) open.setAttachments(cell.attachments);
      if (!isKept(cell.id)) open.setSource(textOf(cell));
      for (const key of ["tags", "id"]) {
        if (cell.metadata[key] && !same(cell.metadata[key], open.getMetadata(key))) open.setMetadata(key, cell.metadata[key]);
      }
    });
    model.setMetadata("labkit", merged.metadata.labkit);
    return true;
  }

  async function correctNotebook(contents, context, status) {
    if (!status.course_version || status.course_version === stampOf(context.model).version) return false;
    const before = context.model.toJSON();
    await context.save();
    const merged = (await contents.get(context.path, { content: true })).content;
    return merged.metadata.labkit.version !== before.metadata.labkit.version && apply(context.model, before, merged);
  }

  async function correctScript(contents, context, status) {
    if (!status.is_corrected) return false;
    const shared = context.model.sharedModel;
    const before = shared.getSource();
    await context.save();
    const merged = (await contents.get(context.path, { content: true, type: "file", format: "text" })).content.replaceAll("\r\n", "\n");
    if (shared.getSource() !== before || merged === before) return false;
    // Replace as little as possible, so that the cursor stays where it is.
    const shorter = Math.min(before.length, merged.length);
    let [start, tail] = [0, 0];
    while (start < shorter && before[start] === merged[start]) start++;
    while (tail < shorter - start && before.at(-1 - tail) === merged.at(-1 - tail)) tail++;
    shared.updateSource(start, before.length - tail, merged.slice(start, merged.length - tail));
    return true;
  }

  async function catchUp(app, context) {
    const { contents } = app.serviceManager;
    const status = await contents.get(context.path, { content: false, hash: true });
    // Another hash means another writer, and JupyterLab will ask about that when the attendee saves.
    if (status.hash !== context.contentsModel.hash) return;
    if (await (context.model.cells ? correctNotebook : correctScript)(contents, context, status)) {
      await context.save();
      notify(app, say("notice.updated", { file: context.contentsModel.name }));
    }
  }

  // The server puts a renamed notebook in its new place, whatever name it is saved under.
  async function saveAsMoved(contents, context, path) {
    const isNotebook = Boolean(context.model.cells);
    const read = () => (isNotebook ? context.model.toJSON() : context.model.toString());
    let typed;
    while (context.model.dirty && !same(typed, (typed = read()))) {
      const model = isNotebook ? { type: "notebook", format: "json" } : { type: "file", format: "text" };
      await contents.save(isNotebook ? context.path : path, { ...model, content: typed });
    }
    context.model.dirty = false;
  }

  // Close a renamed file, and return the function that opens it under its new name.
  async function follow(app, context, path) {
    await saveAsMoved(app.serviceManager.contents, context, path);
    const { session } = context.sessionContext;
    const folderOf = (file) => file.split("/").slice(0, -1).join("/");
    // A kernel keeps its folder, even through a restart.
    const keepsKernel = !session || folderOf(path) === folderOf(context.path);
    await (keepsKernel ? session?.setPath(path) : session.shutdown());
    const route = context.model.cells ? "notebooks" : "edit";
    if (app.name !== "JupyterLab") return location.assign(`${app.serviceManager.serverSettings.baseUrl}${route}/${encodeURI(path)}`);
    const { name } = context.contentsModel;
    const activate = app.shell.currentWidget?.context === context;
    for (const widget of [...app.shell.widgets("main")]) if (widget.context === context) widget.dispose();
    return () => {
      app.commands.execute("docmanager:open", { path, options: { activate } });
      if (activate) app.commands.execute("filebrowser:go-to-path", { path: folderOf(path), dontShowBrowser: true });
      notify(app, say(keepsKernel ? "notice.renamed" : "notice.moved", { file: name, path }));
    };
  }

  // Put each solution where its starter was, so that running all cells works, and keep the attempts above it as text.
  function adopt(model, answers) {
    const shared = model.sharedModel;
    const stamp = stampOf(model).cells.map((entry) => entry.split(" "));
    const delivered = new Set(stamp.map(([id]) => id));
    for (const answer of answers) {
      const [id, fingerprint] = stamp[answer.position] ?? [];
      const index = idsOf(shared).indexOf(id);
      if (index < 0 || fingerprint !== answer.starter) continue;
      const cell = shared.cells[index];
      const attempts = [cell.getSource()];
      // A correction of the starter leaves the attendee's version below it.
      const isAnAttempt = (next) => next && !delivered.has(next.getId()) && next.getMetadata("tags")?.includes("exercise");
      while (isAnAttempt(shared.cells[index + 1])) {
        attempts.push(shared.cells[index + 1].getSource());
        shared.deleteCell(index + 1);
      }
      cell.setSource(answer.text);
      for (const attempt of attempts.filter((text) => ![answer.text, answer.blank].includes(text))) {
        const source = `${say("note.attempt")}\n\n${attempt.replace(/^/gm, "    ")}`;
        shared.insertCell(index, { cell_type: "markdown", source });
      }
      if (shared.cells[index - 1]?.getSource() === say("note.both_changed")) shared.deleteCell(index - 1);
    }
  }

  function activate(app) {
    const watched = new WeakSet();
    let moved = {};
    // One step at a time, or a save could cross a merge.
    let queue = Promise.resolve();
    const inTurn = (step) => (queue = queue.then(step).catch((error) => console.warn("labkit:", error)));

    async function update() {
      const reopenings = [];
      for (const context of openContexts(app).filter((each) => !each.model.cells || stampOf(each.model))) {
        if (context.model.cells && !watched.has(context)) {
          watched.add(context);
          context.sessionContext.iopubMessage.connect((_, message) => {
            const answers = message.content.data?.[ADOPTION];
            if (answers) adopt(context.model, answers);
          });
        }
        const path = moved[`${context.model.cells ? stampOf(context.model).version : "file"} ${context.path}`];
        const step = path ? follow(app, context, path) : catchUp(app, context);
        reopenings.push(await step.catch((error) => console.warn("labkit:", error)));
      }
      // Last, since two lessons may have swapped names.
      for (const reopen of reopenings) reopen?.();
    }

    async function act(message, socket) {
      words = message.words ?? words;
      moved = message.moved ?? moved;
      if (message.moved) await update();
      for (const context of openContexts(app)) {
        if (message.save && context.model.dirty) await context.save();
        if (message.reload?.includes(context.path)) await context.revert();
      }
      if (message.text) notify(app, message.text);
      if (message.name) socket.send(message.name);
    }

    function connect() {
      const { wsUrl, token, appendToken } = app.serviceManager.serverSettings;
      const socket = new WebSocket(`${wsUrl}labkit/live${appendToken && token ? `?token=${encodeURIComponent(token)}` : ""}`);
      socket.onmessage = (event) => inTurn(() => act(JSON.parse(event.data), socket));
      socket.onclose = () => setTimeout(connect, POLL_MS);
    }

    const poll = () => inTurn(update).then(() => setTimeout(poll, POLL_MS));
    app.restored.then(() => {
      connect();
      poll();
    });
  }

  const plugin = { id: "labkit-live:plugin", autoStart: true, activate };
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["labkit-live"] = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
})();
