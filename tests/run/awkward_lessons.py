"""Lessons on which plain papermill, or a plain `set -e -o pipefail`, gives the wrong verdict."""

from support import cell, front

SHIPPED = {
    "labs/lab1/raises.py": "raise ValueError('from the script')\n",
    "labs/lab1/exits_0.py": "import sys\nsys.exit(0)\n",
    "labs/lab1/exits_3.py": "import sys\nsys.exit(3)\n",
    "labs/lab1/chatty.py": "for n in range(500_000):\n    print(n)\n",
    "labs/lab1/activate.sh": "false\ngrep -q nothing /dev/null | cat\nhelper() { false; true; }\n",
    "labs/lab1/midway.sh": "gcc src/main.c -o main -lnothing_so_named\n./main\necho finished\n",
    "labs/lab1/catches.py": "import logging\ntry:\n    1 / 0\nexcept Exception:\n    logging.exception('so')\n",
    "labs/lab1/helper.py": "import subprocess\ndef build():\n    subprocess.run(['false'])\n",
    "labs/lab1/sample.log": "a.c:1:1: error: expected a name\n=== 1 failed in 0.1s ===\n",
    "labs/lab1/probes.sh": "if ! no-such-tool --version; then echo none; fi\n",
    "labs/lab1/src/main.c": "int main(void) { return 0; }\n",
}
NEVER = cell("print('reached ' + 'the end')")


def broken(code, says, at=None):
    """`at` is the text of the line that the failure must name; by default, the cell's last."""
    return cell("x = 1") + cell(code) + NEVER, says, at or code.strip().splitlines()[-1]


BROKEN = {
    "exception": broken("y = 2\n1 / 0", "ZeroDivisionError"),
    "exception_in_function": broken("def f():\n    return {}['k']\n\nf()", "KeyError", "return {}"),
    "syntax_error": broken("y = 2\ny = = 3", "SyntaxError"),
    "false": broken("!false", "`false` exited with status 1"),
    "missing_program": broken("y = 2\n!no-such-program", "status 127"),
    "missing_in_substitution": broken("!echo $(no-such-program)", "status 127"),
    "assigned": broken("y = !false", "status 1"),
    "double_bang": broken("!!false", "status 1"),
    "sx": broken("%sx false", "status 1"),
    "system_cell": broken("%%system\nfalse\ntrue", "status 1", "%%system"),
    "alias": broken("%cat no-such-file", "status 1"),
    "piped": broken("!false | cat", "`false` exited"),
    "piped_python": broken("!python raises.py 2>&1 | tee log | tail -1", "raises.py"),
    "piped_to_head": broken("!python raises.py | head -1", "status 1"),
    "piped_then_and": broken("!false | cat && echo fine", "status 1"),
    "piped_or_exit": broken("!false | cat || exit 1", "status 1"),
    "piped_in_subshell": broken("!(false | cat); true", "status 1"),
    "piped_and_assigned": broken("y = !false | cat", "status 1"),
    "semicolon": broken("!false; echo carried on", "status 1"),
    "shell_loop": broken("!for n in 1 2; do test $n = 2; done", "status 1"),
    "python_loop": broken("for n in (1, 0):\n    !exit {n}", "`exit 1`"),
    "in_function": broken("def f(n):\n    !exit {n}\n\nf(7)", "status 7", "!exit"),
    "continued": broken("!echo a \\\n  b\n!true && \\\n  false", "status 1", "!true &&"),
    "signalled_command": broken("!python -c 'import os; os.abort()'", "SIGABRT"),
    "cd": broken("%cd /no/such/folder", "No such file"),
    "pushd": broken("%pushd /no/such/folder", "No such file"),
    "pip": broken("%pip install --no-index no-such-package-anywhere", "status 1"),
    "unknown_magic": broken("%no_such_magic", "UsageError"),
    "bash_middle": broken("%%bash\necho one\nfalse\necho two", "status 1", "false"),
    "bash_piped": broken("%%bash\nfalse | cat\necho two", "status 1", "false | cat"),
    "bash_piped_after_grep": broken("%%bash\ngrep z /dev/null | wc -l\nfalse | cat", "status 1"),
    "bash_and_list": broken("%%bash\ncd no-such-folder && make\necho done", "`cd no-such-folder` exited", "cd no"),
    "bash_function": broken("%%bash\nf() {\n  false\n  true\n}\nf", "status 1", "  false"),
    "bash_substitution": broken("%%bash\ny=$(false | cat)\necho $y", "status 1", "y=$("),
    "bash_options": broken("%%bash -s a --out text\nfalse\ntrue", "status 1", "false"),
    "script_bash": broken("%%script bash\nfalse\ntrue", "status 1", "false"),
    "sh_middle": broken("%%sh\nfalse\ntrue", "status 1", "false"),
    "sh_piped": broken("%%sh\nfalse | cat\ntrue", "status 1", "false | cat"),
    "script_missing": broken("%%script no-such-shell\ntrue", "no-such-shell", "%%script"),
    "python_cell": broken("%%python\nraise SystemExit(2)", "status 2", "%%python"),
    "captured": broken("%%capture\n!echo the clue; false", "status 1", "%%capture"),
    "captured_exception": broken("%%capture\n1 / 0", "ZeroDivisionError", "%%capture"),
    "captured_unknown_magic": broken("%%capture\n%no_such_magic", "UsageError", "%%capture"),
    "timed": broken("%%time\n!false", "status 1", "%%time"),
    "timeit": broken("%timeit -n1 -r1 1 / 0", "ZeroDivisionError"),
    "run_raises": broken("y = 2\n%run raises.py", "from the script"),
    "run_exits": broken("%run exits_3.py", "SystemExit"),
    "run_module": broken("%run -m raises", "from the script"),
    "run_missing": broken("%run no_such_script.py", "not found"),
    "thread": broken(
        "import threading\nt = threading.Thread(target=lambda: 1 / 0)\nt.start(); t.join()",
        "ZeroDivisionError",
        "lambda",
    ),
    "widget_output": broken("import ipywidgets\nwith ipywidgets.Output():\n    1 / 0", "ZeroDivisionError"),
    "compiler": broken("%%bash\necho 'int n = x;' > a.c\ngcc -c a.c > /dev/null && ./a\ntrue", "undeclared", "gcc"),
    "input": broken("input()", "StdinNotImplementedError"),
    "sys_exit_0": broken("import sys\nsys.exit(0)", "SystemExit"),
    "exit": broken("exit()", "shuts the kernel down"),
    "quit": broken("quit()", "shuts the kernel down"),
    "restart": broken("get_ipython().kernel.do_shutdown(True)", "shuts the kernel down"),
    "os_exit_0": broken("import os; os._exit(0)", "the kernel exited with status 0"),
    "sigkill": broken("import os; os.kill(os.getpid(), 9)", "killed by SIGKILL"),
    "segfault": broken("import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
    "killed_from_shell": broken("!kill -TERM $PPID; sleep 5", "killed by SIGTERM"),
    "killed_in_raises_exception": (cell("import os; os._exit(1)", "raises-exception") + NEVER, "status 1", "import os"),
    "reads_input": (front("timeout: 3s") + cell("!read answer") + NEVER, "timed out after 3 s", "!read"),
    "timeout_spans_cells": (
        front("timeout: 6s") + cell("import time; time.sleep(4)") + cell("time.sleep(4) # again") + NEVER,
        "timed out",
        "# again",
    ),
    "output_missing": (front("outputs: [made.txt]") + cell("pass") + NEVER, "made.txt was not made", "---"),
    "claim_low": (
        cell("y = 1\nlabkit.claim('speed', 1.5, at_least=2, unit='x')") + NEVER,
        "1.5x, but the lesson claims at least 2x",
        "speed",
    ),
    "claim_nan": (cell("labkit.claim('loss', float('nan'), at_most=2)") + NEVER, "not a finite number", "loss"),
    "claim_in_child": (
        cell("!python -c \"import labkit; labkit.claim('n', 5, at_most=2)\"") + NEVER,
        "'n' is out of bounds",
        "!python",
    ),
    "deletes_source": (cell("y = 1") + cell("!rm -r src") + NEVER, "deleted src/main.c", "!rm"),
    "other_tiers_cell_is_not_excused": (
        front("tiers: [{name: a}, {name: b}]") + cell("%%bash\ntrue\nfalse", "tier-a") + NEVER,
        "status 1",
        "false",
    ),
}
FAILING_TEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.fail()\n"
UNSEEN = {
    "process": broken(
        "import multiprocessing as mp\ndef work(): raise OSError('rank died')\n"
        "p = mp.Process(target=work); p.start(); p.join()",
        "OSError: rank died",
    ),
    "os_system": broken("import os\nos.system('make profile')", "No rule to make target"),
    "captured_program": broken(
        "import subprocess\nprint(subprocess.run(['gcc', 'no.c'], capture_output=True).stdout)", "no.c: No such file"
    ),
    "program_in_a_module": broken("import helper\nhelper.build()", "`false` exited with status 1; the lesson never"),
    "future": broken(
        "from concurrent.futures import ThreadPoolExecutor\nThreadPoolExecutor().submit(open, 'no/file')",
        "a future raised FileNotFoundError",
    ),
    "late_thread": (
        cell("import threading; threading.Timer(2, lambda: 1 / 0).start()") + NEVER,
        "ZeroDivisionError",
        "reached",
    ),
    "late_job": broken("%%bash\ntrue\n(sleep 0.5; exit 4) > log 2>&1 &", "exited with status 4"),
    "unittest": broken(f"{FAILING_TEST}unittest.main(argv=[''], exit=False)", "FAILED (failures=1)"),
    "script_goes_on": broken("n = 1\n!bash midway.sh", "cannot find -lnothing_so_named"),
    "script_hides_a_crash": broken("!sh -c 'python raises.py; true'", "ValueError: from the script"),
    "log_shown_later": (cell("!bash midway.sh > log 2>&1") + cell("!cat log") + NEVER, "cannot find", "!cat"),
    "script_crashes": broken("!sh -c 'python -c \"import ctypes; ctypes.string_at(0)\"; true'", "Segmentation fault"),
    "script_lacks_a_file": broken("import os\nos.system('cp no.csv x; echo done')", "cp: cannot stat"),
    "callback": (cell("import asyncio; asyncio.get_running_loop().call_soon(lambda: 1 / 0)") + NEVER, "Zero", "call_"),
    "destructor": broken("class A: __del__ = lambda self: 1 / 0\nA(); pass", "ZeroDivisionError", "class A"),
}
BROKEN |= UNSEEN
BROKEN["inside_a_probe"] = broken("%%bash\ndiff <(python no.py) <(python no.py) && echo same", "can't open file")
BROKEN["work_times_out"] = broken("!timeout 0.1 python -c 'import time; time.sleep(9)'", "status 124")
BROKEN["difference_in_a_check"] = (cell("!diff raises.py exits_0.py", "check") + NEVER, "status 1", "!diff")
BROKEN["failure_after_a_difference"] = broken("!diff raises.py exits_0.py; false", "status 1")
# These are judged once the last cell has run. Every other failure stops the lesson.
RUN_TO_THE_END = {"output_missing", "claim_low", "claim_nan", "claim_in_child", "deletes_source", *UNSEEN}

SOUND = {
    "raises_exception": cell("1 / 0", "raises-exception"),
    "raises_exception_in_shell": cell("!false", "raises-exception"),
    "raises_exception_in_run": cell("%run raises.py", "raises-exception"),
    "sigpipe": cell("!seq 1 200000 | head -1\n!yes | head -1\ny = !seq 1 200000 | head -1\nassert y == ['1']"),
    "sigpipe_in_condition": cell("y = !seq 1 200000 | grep -q 1 && echo found\nassert y == ['found']"),
    "sigpipe_in_python": cell("!python chatty.py | head -1\n!python chatty.py 2>&1 | head -1"),
    "sigpipe_in_scripts": cell("%%bash\nseq 1 200000 | head -1\ny=$(yes | head -1)") + cell("%%sh\nyes | head -1"),
    "handled": cell(
        """
        !false || true
        !false | cat || true
        !if false | cat; then echo a; else echo b; fi
        !true; ! false
        !test -f nothing && echo there; true
        !false; status=$?; test $status = 1
        !grep nothing /dev/null | wc -l
        """
    ),
    "handled_in_bash": cell(
        """
        %%bash
        n=0
        (( n++ ))
        false | cat || true
        echo a | cat | cat
        y=$(echo a | cat)
        while false | cat; do break; done
        grep nothing /dev/null |
          wc -l
        echo b | cat
        [ -d nothing ] && cd nothing
        command -v nothing && nothing
        cd nothing 2>/dev/null && make
        cd nothing && make || true
        source activate.sh
        helper
        set +e
        false
        set -e
        mkdir -p made && cd "$_" && test "${PWD##*/}" = made
        echo a | grep -q a; test "${PIPESTATUS[*]}" = "0 0"
        """
    ),
    "bash_traces_itself": cell("%%bash --err trace\nset -eux\necho a") + cell("assert '__bc' not in trace, trace"),
    "bash_not_strict_on_request": cell("%%bash --no-raise-error\nfalse"),
    "bash_arguments": cell("%%bash -s 'a b' c --out text\necho $1/$2") + cell("assert text == 'a b/c\\n'"),
    "caught": cell("try:\n    1 / 0\nexcept ZeroDivisionError:\n    import traceback; traceback.print_exc()"),
    "alarming_output": cell("import sys; print('Error: Traceback, out of memory', file=sys.stderr)\n!echo failed >&2"),
    "run_exits_0": cell("%run exits_0.py"),
    "captured": cell("%%capture kept\n!echo a") + cell("assert kept.stdout.strip() == 'a'"),
    "expansion": cell("def f(n):\n    y = !echo {n} $n\n    return y\n\nassert f(3) == ['3 3']"),
    "cd": cell("%cd src\n!test -f main.c\n!python -c 'import labkit'"),
    "binary_output": cell("!head -c 3000 /dev/urandom"),
    "await": cell("import asyncio\nawait asyncio.sleep(0)"),
    "own_python": cell("import sys\ny = !python -c 'import sys; print(sys.prefix)'\nassert y == [sys.prefix]"),
    "deletes_and_restores": cell("!mv src away") + cell("!mv away src"),
    "makes_output": front("outputs: [r/a.txt]") + cell("!mkdir r; echo a > r/a.txt"),
    "claim_for_other_tier": front("tiers: [{name: a}, {name: b}]")
    + cell("labkit.claim('n', 1, at_least=2, tiers=['b'])")
    + cell("1 / 0", "tier-b")
    + cell("%%bash\nfalse", "tier-b"),
    "widgets": cell("import ipywidgets\nprint('a')\nwith ipywidgets.Output():\n    print('b')")
    + cell("ipywidgets.interact(lambda n: print(n), n=3)"),
    "session": cell("import os\nassert __session__ == os.path.abspath('sound_session.ipynb'), __session__"),
    "many_flushes": cell("for n in range(3000):\n    print(n, flush=True)"),
    "many_displays": cell("for n in range(5000):\n    display(n)"),
    "differences": cell("!diff -u raises.py exits_0.py\n!cd src && cmp main.c ../raises.py\n!ls *.py | xargs grep zz")
    + cell("%%bash\ndiff raises.py exits_0.py\nfor n in 1; do cmp raises.py exits_0.py; done > log\necho $n"),
    "monitors": cell("!timeout 0.1 tail -f raises.py")
    + cell("%%bash\ntimeout 0.1 sh -c 'sleep 9' > log &\nsleep 0.3")
    + cell("%%bash\ntimeout 0.1 sleep 9 &\nwait"),
    "stops_its_servers": cell("import subprocess\nserver = subprocess.Popen(['sleep', '600']); server.terminate()")
    + cell("%%bash\nsleep 600 > log 2>&1 &\necho $! > pid")
    + cell("!kill -9 $(cat pid); while kill -0 $(cat pid) 2>/dev/null; do sleep 0.05; done"),
    "shows_a_compilers_error": cell("import subprocess\nr = subprocess.run(['gcc', 'no.c'], capture_output=True)")
    + cell("assert r.returncode")
    + cell("print(r.stderr.decode())\n!gcc no.c 2> log || true")
    + cell("!cat log"),
    "probes_a_tool": cell("import os\nif os.system('no-such-tool --version') != 0:\n    print('none')"),
    "script_probes_a_tool": cell("!bash probes.sh"),
    "reads_exit_code": cell("!false\nassert _exit_code == 1") + cell("!cat nothing") + cell("print(_exit_code)"),
    "prints_a_process": cell("import subprocess; print(subprocess.run(['false']))"),
    "stops_at_the_first_future": cell(
        "import concurrent.futures as c, contextlib\n"
        "with c.ThreadPoolExecutor() as pool: found = pool.map(int, 'abc')\n"
        "with contextlib.suppress(ValueError): list(found)"
    ),
    "handles_a_crash": cell("!python raises.py || true") + cell("import os; os.system('false')", "raises-exception"),
    "script_catches": cell("!python catches.py\n!echo 'fp16: error: 0.003'\n!cat sample.log"),
    "reads_a_tests_result": cell(
        f"{FAILING_TEST}assert not unittest.main(argv=[''], exit=False).result.wasSuccessful()"
    ),
    "pool_runs_os_system": cell(
        "import multiprocessing, os\nassert multiprocessing.Pool(1).map(os.system, [':']) == [0]"
    ),
    "other_tools_marks": cell("1 / 0", "nbval-skip")
    + cell("1 / 0", "nbval-raises-exception")
    + "".join(cell(f"{mark}\n1 / 0") for mark in ("# NBVAL_SKIP", "# NBVAL_RAISES_EXCEPTION"))
    + "".join(cell(f"#| {mark}\n1 / 0") for mark in ("eval: false", "error: true")),
    "daemon_keeps_terminal": cell("!nohup setsid sleep 600 & sleep 0.2"),
}
