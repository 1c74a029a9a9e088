"""Enter in the ledger each future, task, pool result, process and thread that a lesson starts."""

import asyncio
import concurrent.futures
import multiprocessing.pool
import threading
import traceback
from multiprocessing.process import BaseProcess
from typing import Any

from .ledger import Ledger, StartedWork, called_from, patch


def install(ledger: Ledger) -> None:
    _watch_futures(ledger)
    _watch_tasks(ledger)
    _watch_pools(ledger)
    _watch_processes(ledger)
    _watch_threads(ledger)


def _raised(what: str, error: BaseException | None) -> str:
    return f"{what} raised {type(error).__name__}: {error}" if error else ""


def _mark_seen(handle: Any) -> None:
    work = getattr(handle, "_bootcamp_work", None)
    if work:
        work.is_seen = True


def _watch_futures(ledger: Ledger) -> None:
    future_class = concurrent.futures.Future

    @patch(future_class, "__init__")
    def start(initialise: Any, future: Any) -> None:
        initialise(future)
        if ledger.is_own_call(("concurrent",)):
            future._bootcamp_work = work = ledger.new_work()
            ledger.watch(work)
            future.add_done_callback(lambda done: ledger.end(work, _raised("a future", done._exception)))

    @patch(future_class, "result")
    def result(get: Any, future: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return get(future, *arguments, **options)
        finally:
            if future.done():
                _mark_seen(future)

    @patch(future_class, "exception")
    def exception(get: Any, future: Any, *arguments: Any, **options: Any) -> Any:
        error = get(future, *arguments, **options)
        # `wait` asks only to know when to return.
        if not called_from(2, "concurrent"):
            _mark_seen(future)
        return error


def _watch_tasks(ledger: Ledger) -> None:
    def watch_failure(work: StartedWork, task: Any) -> bool:
        # asyncio clears this when the exception is retrieved.
        if not task._log_traceback:
            work.is_seen = True
            ledger.end(work)
        return False

    def ended(work: StartedWork, task: Any) -> None:
        kind = "an asyncio task" if isinstance(task, asyncio.Task) else "an asyncio future"
        ledger.end(work, _raised(kind, task._exception))
        if work.problem:
            ledger.watch(work, lambda: watch_failure(work, task))
            watch_failure(work, task)

    def start(create: Any, *arguments: Any, **options: Any) -> Any:
        task = create(*arguments, **options)
        # In a child, asyncio itself prints an exception that nobody has read.
        if not ledger.is_child and ledger.is_own_call(("asyncio",)):
            work = ledger.new_work()
            ledger.watch(work)
            task.add_done_callback(lambda done: ended(work, done))
        return task

    @patch(asyncio.BaseEventLoop, "default_exception_handler")
    def log_failure(log: Any, loop: Any, context: dict[str, Any]) -> None:
        error = context.get("exception") if "handle" in context else None
        if error and any(ledger.is_own_frame(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
            ledger.end(ledger.new_work(), _raised("an asyncio callback", error))
        log(loop, context)

    patch(asyncio.BaseEventLoop, "create_task")(start)
    patch(asyncio.BaseEventLoop, "run_in_executor")(start)
    patch(asyncio, "gather")(start)


def _watch_pools(ledger: Ledger) -> None:
    single = multiprocessing.pool.ApplyResult
    several = multiprocessing.pool.IMapIterator

    def start(initialise: Any, result: Any, *arguments: Any, **options: Any) -> None:
        initialise(result, *arguments, **options)
        if ledger.is_own_call(("multiprocessing",)):
            result._bootcamp_work = work = ledger.new_work(is_seen=bool(getattr(result, "_error_callback", None)))
            # A result leaves the pool's cache when it is complete.
            pool = result._pool
            job = result._job
            state = vars(pool)
            cache = pool._cache
            ledger.watch(work, lambda: job in cache and state["_state"] != multiprocessing.pool.TERMINATE)

    def store(set_result: Any, result: Any, index: int, outcome: tuple[bool, Any]) -> None:
        is_success, value = outcome
        work = getattr(result, "_bootcamp_work", None)
        if work and not is_success:
            ledger.end(work, _raised("a pool's task", value))
        set_result(result, index, outcome)
        if work and result._job not in result._cache:
            ledger.end(work)

    def get(fetch: Any, result: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return fetch(result, *arguments, **options)
        except BaseException as error:
            if not isinstance(error, StopIteration | multiprocessing.TimeoutError):
                _mark_seen(result)
            raise

    @patch(single, "successful")
    def successful(ask: Any, result: Any) -> Any:
        answer = ask(result)
        _mark_seen(result)
        return answer

    for owner in (single, several):
        patch(owner, "__init__")(start)
    for each in (single, several, multiprocessing.pool.MapResult, multiprocessing.pool.IMapUnorderedIterator):
        patch(each, "_set")(store)
    for owner, name in ((single, "get"), (several, "next"), (several, "__next__")):
        patch(owner, name)(get)


def _watch_processes(ledger: Ledger) -> None:
    read_exit_code = vars(BaseProcess)["exitcode"].fget

    def is_running(work: StartedWork, child: Any) -> bool:
        status = child.poll()
        if status is not None:
            ledger.end_program(work, status)
        return status is None

    @patch(BaseProcess, "start")
    def start(launch: Any, process: Any) -> None:
        name = getattr(process._target, "__name__", process.name)
        launch(process)
        if ledger.is_own_call(()):
            process._bootcamp_work = work = ledger.new_work(command=f"Process({name})", pid=process.pid)
            child = process._popen
            ledger.watch(work, lambda: is_running(work, child))

    @patch(BaseProcess, "join")
    def join(wait: Any, process: Any, *arguments: Any, **options: Any) -> None:
        wait(process, *arguments, **options)
        work = getattr(process, "_bootcamp_work", None)
        if work:
            is_running(work, process._popen)

    def exitcode(process: Any) -> Any:
        status = read_exit_code(process)
        if status:
            _mark_seen(process)
        return status

    BaseProcess.exitcode = property(exitcode)  # type: ignore[method-assign, assignment]


def _watch_threads(ledger: Ledger) -> None:
    """A thread that raises fails the running cell at once. This is for one that raises between cells, or after them."""

    @patch(threading.Thread, "start")
    def start(launch: Any, thread: Any) -> None:
        is_own = not called_from(2, __package__) and ledger.is_own_call(())
        if is_own:
            thread._bootcamp_work = work = ledger.new_work()
        launch(thread)
        if is_own and not thread.daemon:
            ledger.watch(work, thread.is_alive)

    @patch(threading, "excepthook")
    def failed(report: Any, failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is not SystemExit and hasattr(failure.thread, "_bootcamp_work"):
            ledger.end(ledger.new_work(), _raised("a thread", failure.exc_value))
        report(failure)
