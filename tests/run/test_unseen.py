"""A failure fails the lesson exactly when the lesson never looks at it."""

import itertools
import random
import re
import shlex
import textwrap

import pytest
from support import IS_THOROUGH

pytestmark = pytest.mark.slow

SET_UP = """
import asyncio, multiprocessing, os, subprocess, sys, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
def fine(_=0): return 1
def raises(_=0): raise KeyError("lost")
def slow(_=0): time.sleep(0.1); raise OSError("late")
async def coroutine(function): return function()
def catching(call):
    try: call()
    except Exception: pass
"""
# A way to fail, and whether it is a failure.
COMMANDS = {
    "true": False,
    "diff words /dev/null": False,
    "echo words | xargs grep -l nowhere": False,
    "timeout 0.05 tail -f words": False,
    "false": True,
    "no-such-program": True,
    "python -S -c '1 / 0'": True,
    "python -S -c 'import os; os.kill(os.getpid(), 9)'": True,
    "timeout 0.05 sleep 9": True,
}
FUNCTIONS = {"fine": False, "raises": True, "slow": True}

ON_A_STATUS = ["assert it != 77", "if it: pass", "print(it)", "f'{it}'", "print([it])", "print('%d' % it)", "it > 0"]
CAPTURED = "it = subprocess.run(WORK, shell=True, capture_output=True, text=True)"
IN_POOL = "with multiprocessing.Pool(1) as pool:\n    it = pool.{}; pool.close(); pool.join()"
ON_A_FUTURE = ["it.exception()", "catching(it.result)"], ["it.done()", "it"]
# A way to start work, then the ways to look at how it ended, and what only seems to.
PROGRAMS = {
    "it = os.system(WORK)": ([*ON_A_STATUS, "os.WEXITSTATUS(it)"], ["it"]),
    "it = subprocess.call(WORK, shell=True)": (ON_A_STATUS, ["it"]),
    "it = subprocess.run(WORK, shell=True)": (["it.returncode", "catching(it.check_returncode)"], ["it"]),
    CAPTURED: (["print(it.returncode, it.stderr)"], ["print(it.stdout)", "print(it.stderr)"]),
    "it = subprocess.Popen(['sh', '-c', WORK])": (
        ["assert it.wait() != 77", "it.communicate(); it.returncode"],
        ["it.wait()", "it.communicate()", "while it.poll() is None: time.sleep(0.01)", "it.wait(); it"],
    ),
    "it = os.popen(WORK); it.read()": (["assert it.close() is None or True"], ["it.close(); pass"]),
    "it, text = subprocess.getstatusoutput(WORK)": (ON_A_STATUS[:2], ["text"]),
    "it = await asyncio.create_subprocess_shell(WORK)": (
        ["assert await it.wait() != 77", "await it.wait(); print(it.returncode)"],
        ["await it.communicate()"],
    ),
    "it = ThreadPoolExecutor().submit(subprocess.call, WORK, shell=True)": (["bool(it.result())"], ["wait([it])"]),
    "it = 0; catching(lambda: subprocess.run(WORK, shell=True, check=True))": (["pass"], None),
}
PYTHON = {
    "it = ThreadPoolExecutor().submit(WORK)": (
        ON_A_FUTURE[0],
        [*ON_A_FUTURE[1], "wait([it], None, 'FIRST_EXCEPTION')"],
    ),
    "with ProcessPoolExecutor(1) as pool: it = pool.submit(WORK)": ON_A_FUTURE,
    "with ThreadPoolExecutor() as pool: it = pool.map(WORK, [1])": (["catching(lambda: list(it))"], ["it"]),
    IN_POOL.format("apply_async(WORK)"): (["catching(it.get)", "it.successful()"], ["it.wait()", "it.ready()"]),
    IN_POOL.format("map_async(WORK, [1, 2])"): (["catching(it.get)"], ["it.wait()"]),
    IN_POOL.format("imap_unordered(WORK, [1])"): (["catching(lambda: list(it))"], ["it"]),
    "it = multiprocessing.Process(target=WORK); it.start(); it.join()": (["it.exitcode"], ["it.is_alive()", "it"]),
    "it = asyncio.create_task(coroutine(WORK)); await asyncio.wait([it])": ON_A_FUTURE,
    "it = asyncio.gather(coroutine(WORK)); await asyncio.wait([it])": ON_A_FUTURE,
    "it = asyncio.get_running_loop().run_in_executor(None, WORK); await asyncio.wait([it])": ON_A_FUTURE,
}
# The shell looks, or not, within its own cell.
JOBS = {
    "%%bash\nsh -c WORK > /dev/null 2>&1 &": False,
    "%%bash\n{ sleep 0.1; sh -c WORK; } > /dev/null 2>&1 &": False,
    "%%bash --bg\nsh -c WORK\ntrue": False,
    "import os; os.system('(sleep 0.1; sh -c ' + QUOTED + ') > /dev/null 2>&1 &')": False,
    "%%bash\nsh -c WORK &\nwait $! || echo failed": True,
}


def cases(seed):
    """Yield the cells of each case, and whether its first must fail."""
    chance = random.Random(seed)
    for starts, works, show in ((PROGRAMS, COMMANDS, repr), (PYTHON, FUNCTIONS, str)):
        for (start, (looks, glances)), (work, fails) in itertools.product(starts.items(), works.items()):
            for is_seen in (True, False) if glances else (True,):
                cells = [start.replace("WORK", show(work)), chance.choice(looks if is_seen else [*glances, "pass"])]
                yield chance.choice([cells, ["\n".join(cells)]]), fails and not is_seen
    for (start, is_seen), (work, fails) in itertools.product(JOBS.items(), {"true": False, "exit 3": True}.items()):
        cell = start.replace("WORK", shlex.quote(f"sleep 0.1; {work}")).replace("QUOTED", repr(shlex.quote(work)))
        yield [cell], fails and not is_seen


@pytest.mark.parametrize("seed", range(3 if IS_THOROUGH else 1))
def test_each_way_to_start_to_fail_and_to_look_gets_the_right_verdict(run_cells, seed):
    made = cases(seed)
    made = [([re.sub(r"\bit\b", f"it{n}", each) for each in cells], fails) for n, (cells, fails) in enumerate(made)]
    seen = iter(run_cells([SET_UP, *(each for cells, _ in made for each in cells)])[1:])
    wrong = []
    for cells, fails in made:
        own = [next(seen) for _ in cells]
        is_wrong = bool(own[0]["error"]) != fails or any(each["warnings"] for each in own)
        if is_wrong or (not fails and own[-1]["error"]):
            wrong.append(f"{cells} gave {[each['error'] for each in own]}")
    assert not wrong, "\n".join(wrong)


# Where the lesson's code may run, apart from the kernel. BODY is that of a function.
PLACES = {
    "script": "!python3 NAME.py",
    "module": "import subprocess; subprocess.run([sys.executable, '-m', 'NAME'], check=True)",
    "forked": "import NAME\nwith multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(NAME.main)",
    "spawned": "import NAME\nwith multiprocessing.get_context('spawn').Pool(1) as pool: pool.apply(NAME.main)",
}
BODIES = {
    "subprocess.run(['false'])": True,
    "os.system('exit 3')": True,
    "subprocess.run(['false']).returncode; subprocess.run(['sh', '-c', 'exit 2'])": True,
    "with ThreadPoolExecutor() as pool: pool.submit(int, 'x')": True,
    "print(subprocess.run(['false']).returncode)": False,
    "status = os.system('exit 3'); print('%d' % status)": False,
    "with ThreadPoolExecutor() as pool: pool.submit(int, 'x').exception()": False,
    "subprocess.run(['diff', '/dev/null', __file__], capture_output=True)": False,
}


def test_the_rule_holds_in_every_python_that_the_lesson_starts(run_cells, tmp_path):
    made = list(itertools.product(PLACES.values(), BODIES))
    for number, (_, body) in enumerate(made):
        script = f"""
            import os, subprocess
            from concurrent.futures import ThreadPoolExecutor
            def main():
                {body}
            if __name__ == "__main__":
                main()
        """
        (tmp_path / f"m{number}.py").write_text(textwrap.dedent(script))
    seen = run_cells([SET_UP, *(place.replace("NAME", f"m{number}") for number, (place, _) in enumerate(made))])[1:]
    assert [case for case, each in zip(made, seen, strict=True) if bool(each["error"]) != BODIES[case[1]]] == []
    assert seen[0]["error"]["evalue"] == "m0.py:5: `false` exited with status 1"


def test_a_status_that_is_passed_on_is_for_its_receiver_to_look_at(run_cells):
    passes_on = "!python3 -c 'import subprocess, sys; sys.exit(subprocess.call(\"false\"))'"
    in_a_pool = "with multiprocessing.Pool(1) as pool: statuses = pool.map(os.system, ['false'])"
    cases = {
        passes_on: True,
        f"{passes_on} || true": False,
        in_a_pool: True,
        f"{in_a_pool}\nassert all(statuses)": False,
        "!python3 -c 'import subprocess; subprocess.Popen(\"false\"); import time; time.sleep(0.3)'": True,
        "%%python\nimport asyncio\nasync def f(): 1 / 0\n"
        "async def g(): asyncio.create_task(f()); await asyncio.sleep(0.1)\nasyncio.run(g())": True,
    }
    seen = run_cells([SET_UP, *cases])[1:]
    assert dict(zip(cases, (bool(each["error"]) for each in seen), strict=True)) == cases
