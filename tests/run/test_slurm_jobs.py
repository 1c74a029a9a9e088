"""What becomes of a lesson when things happen to its job, on a real cluster."""

import os
import shutil
import signal
import time

import pytest
from slurm_testbed import Cluster
from support import BookFolder, cell, front, wait_for

pytestmark = pytest.mark.slow
TWO_NODES = front("needs: {nodes: 2, gpus: 4}")


def held(folder):
    """A lesson that notes each start, and runs until it is let go."""
    return cell(f"!echo x >> {folder}/starts; until [ -e {folder}/go ]; do sleep 0.1; done")


def running(book, tmp_path, *flags, **options):
    process = book.start("run", *flags, **options)
    wait_for((tmp_path / "starts").exists)
    return process


def ended(process, status):
    text = process.communicate()[0]
    assert process.returncode == status, text
    return text


def test_a_failing_lesson_is_the_lessons_fault(slurm_book):
    slurm_book.lessons(a=TWO_NODES + cell("!srun bash -c 'exit $SLURM_NODEID'"), b=cell("1"))
    assert "labs/lab1/a.md:5: `srun" in slurm_book("run", status=1).text
    assert [each["status"] for each in slurm_book.results().values()] == ["failed", "passed"]


def test_a_job_cancelled_while_pending_is_an_error(slurm_book, cluster):
    blocker = cluster.submit("--nodes=2", "--gpus-per-node=8")
    wait_for(lambda: cluster.jobs("RUNNING"))
    process = slurm_book.lessons(a=TWO_NODES + cell("1")).start("run")
    assert any("pending (Resources)" in line for line in process.stdout)
    cluster("scancel", "--state=PENDING", "--partition=gpu")
    assert "was cancelled" in ended(process, 3)
    assert (slurm_book.results()["a"]["status"], cluster.jobs()) == ("error", [blocker])


MISHAPS = {
    "was cancelled": ["scancel", "--partition=gpu"],
    "lost a node": ["scontrol", "update", "NodeName=gpu002", "State=DOWN", "Reason=test"],
    "was preempted": ["sbatch", "-p", "urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true"],
    "was suspended": ["bash", "-c", "scontrol suspend $(squeue --noheader --format=%i)"],
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_while_running_is_an_error_and_is_not_cached(slurm_book, cluster, tmp_path, mishap):
    process = running(slurm_book.lessons(a=TWO_NODES + held(tmp_path)), tmp_path)
    cluster(*MISHAPS[mishap])
    ended(process, 3)
    result = slurm_book.results()["a"]
    assert (result["status"], mishap in result["reason"]) == ("error", True), result["reason"]
    assert slurm_book("run", "--dry-run").text.startswith("run ")


def test_a_controller_that_is_away_is_waited_for(slurm_book, cluster, tmp_path):
    process = running(slurm_book.lessons(a=held(tmp_path)), tmp_path)
    (cluster.home / "away").touch()
    cluster("scontrol", "shutdown", "slurmctld")
    assert any("waiting for the Slurm controller" in line for line in process.stdout)
    (cluster.home / "away").unlink()
    (tmp_path / "go").touch()
    ended(process, 0)
    assert (tmp_path / "starts").read_text() == "x\n"


def test_jobs_are_limited_and_share_one_slow_query(slurm_book, cluster, tmp_path):
    slurm_book.write(
        {"../bin/squeue": f'#!/bin/sh\ndate +%s.%N >> {tmp_path}/queries\nexec {shutil.which("squeue")} "$@"\n'}
    )
    (tmp_path / "bin/squeue").chmod(0o755)
    slurm_book.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    process = running(slurm_book.runner(max_jobs=3).lessons(**dict.fromkeys("abcde", held(tmp_path))), tmp_path)
    wait_for(lambda: (tmp_path / "starts").read_text() == "x\n" * 3)
    assert len(cluster.jobs()) == 3
    (tmp_path / "go").touch()
    assert "5 passed" in ended(process, 0)
    times = list(map(float, (tmp_path / "queries").read_text().split()))
    assert len(times) <= 2 + times[-1] - times[0]


def test_files_that_arrive_late_are_waited_for(slurm_book, tmp_path):
    # The job hides the lesson's output as it ends, as a lagging file system would.
    hide = f'@{{{{ worker | replace("exec ", "") }}}}\nmv "$folder/workspace/lab1/late" {tmp_path}/late\n'
    slurm_book.write({"templates/job.sbatch.j2": "@{{ head }}" + hide})
    process = slurm_book.lessons(a=front("outputs: [late]") + cell("!echo whole > late")).start("run")
    assert any("completed" in line for line in process.stdout)
    time.sleep(1)
    (tmp_path / "late").rename(next(slurm_book.build.glob("work/slurm/**/workspace/lab1")) / "late")
    ended(process, 0)
    assert slurm_book.tree("executed")["lab1/late"] == b"whole\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_our_jobs_and_no_others(slurm_book, cluster, tmp_path, number):
    other = cluster.submit("--job-name=bootcamp-lab1-a-0123456789")
    slurm_book.lessons(a=front("needs: {nodes: 2, gpus: 8}") + held(tmp_path))
    slurm_book.lessons(b=front("needs: {gpus: 8}") + held(tmp_path))
    process = running(slurm_book, tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert len(cluster.jobs()) == 3
    process.send_signal(number)
    ended(process, 128 + number)
    assert cluster.jobs() == [other]


def test_after_a_crash_the_next_run_adopts_what_it_needs_and_cancels_the_rest(slurm_book, cluster, tmp_path):
    process = running(slurm_book.lessons(kept=held(tmp_path), edited=held(tmp_path)), tmp_path)
    wait_for(lambda: (tmp_path / "starts").read_text() == "x\nx\n")
    process.kill()
    process.communicate()
    (kept,) = (name for name in cluster.jobs(field="%j") if "kept" in name)

    process = slurm_book.lessons(edited=cell("1")).start("run")
    assert any(line.startswith("passed   lab1/edited") for line in process.stdout)
    assert cluster.jobs(field="%j") == [kept]
    (tmp_path / "go").touch()
    assert "2 passed" in ended(process, 0)
    assert (tmp_path / "starts").read_text() == "x\nx\n"
    assert not list(slurm_book.build.glob(".state/slurm/*"))


def test_a_local_run_cancels_what_a_crash_left(slurm_book, cluster, tmp_path):
    process = running(slurm_book.lessons(a=held(tmp_path), b=cell("1")), tmp_path)
    process.kill()
    process.communicate()
    slurm_book("run", "lab1/b", "--runner", "local")
    assert cluster.jobs() == []


def forgetful(book, tmp_path):
    """The controller forgets a job some minutes after it ends. This squeue does so as soon as any database has it."""
    forget = "| grep -vFf <(sacct -nXP -o jobname,state | grep -E 'COMPLETED|CANCELLED' | cut -d'|' -f1) || true"
    forget = forget if book.cluster.accounting else "--states=PD,R,CG"
    book.write({"../bin/squeue": f'#!/bin/bash\n{shutil.which("squeue")} "$@" {forget}\n'})
    (tmp_path / "bin/squeue").chmod(0o755)
    book.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    process = running(book.lessons(a=held(tmp_path), b=cell("1")), tmp_path)
    book.cluster("scancel", *(line.split()[0] for line in book.cluster.jobs(field="%i %j") if "lab1-a" in line))
    ended(process, 3)
    return [(each["status"], each["reason"].split(" ", 3)[-1]) for each in book.results().values()]


def test_with_no_accounting_a_forgotten_job_passes_only_on_its_receipt(slurm_book, tmp_path):
    assert forgetful(slurm_book, tmp_path) == [("error", "is no longer known to Slurm"), ("passed", "")]


def test_an_accounting_database_remembers_how_a_job_ended(tmp_path):
    with Cluster(accounting=True) as cluster:
        book = BookFolder(tmp_path / "book", cluster=cluster)
        assert forgetful(book, tmp_path) == [("error", "was cancelled"), ("passed", "")]
