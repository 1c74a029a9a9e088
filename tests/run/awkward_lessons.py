"""Lessons on which plain papermill, or a plain `set -e -o pipefail`, gives the wrong verdict."""

from support import cell, front

SHIPPED = {
    "labs/lab1/raises.py": "raise ValueError('from the script')\n",
    "labs/lab1/exits_0.py": "import sys\nsys.exit(0)\n",
    "labs/lab1/exits_3.py": "import sys\nsys.exit(3)\n",
    "labs/lab1/chatty.py": "for n in range(500_000):\n    print(n)\n",
    "labs/lab1/activate.sh": "false\ngrep -q nothing /dev/null | cat\nhelper() { false; true; }\n",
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
    "process": broken(
        "import multiprocessing as mp\ndef work(): raise OSError('rank died')\n"
        "p = mp.Process(target=work); p.start(); p.join()",
        "OSError: rank died",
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
# These are judged once the last cell has run. Every other failure stops the lesson.
RUN_TO_THE_END = {"output_missing", "claim_low", "claim_nan", "claim_in_child", "deletes_source"}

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
    "daemon_keeps_terminal": cell("!nohup setsid sleep 600 & sleep 0.2"),
}
