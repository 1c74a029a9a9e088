"""Checks for 04_batching. They count room in tokens, and so need no allocator of yours."""

from collections.abc import Callable
from importlib import reload

from .. import scheduler
from ..engine import Settings, Step
from ..requests import Request
from . import exercise


class _Room:
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self.held: dict[Request, int] = {}

    def grow(self, owner: Request, tokens: int) -> bool:
        fits = sum(self.held.values()) - self.held.get(owner, 0) + tokens <= self.tokens
        if fits:
            self.held[owner] = max(tokens, self.held.get(owner, 0))
        return fits

    def release(self, owner: Request) -> None:
        del self.held[owner]


def _scheduler(room: int, budget: int, running: list[tuple[int, int]], waiting: list[int]) -> scheduler.Scheduler:
    """`running` gives the cached and the pending tokens of each request, and `waiting` the length of each prompt."""
    made = scheduler.Scheduler(_Room(room), budget, most_running=3)
    for cached, pending in running:
        made.running.append(Request([0] * (cached + pending), 9, cached=cached))
        made.allocator.grow(made.running[-1], cached)
    made.waiting.extend(Request([0] * length, 9) for length in waiting)
    return made


def _require_room(own: scheduler.Scheduler, plan: scheduler.Plan) -> None:
    for request, count in plan:
        assert own.allocator.held.get(request, 0) >= request.cached + count, (
            "A request in the plan has too little room. It needs its cached tokens and those of this step."
        )
    assert set(own.allocator.held) == set(own.running), "Exactly the running requests must hold blocks."


@exercise
def admit() -> None:
    reload(scheduler)
    for room, budget, running, waiting, counts, advice in (
        (99, 20, [], [5, 7], [5, 7], "Both prompts fit."),
        (99, 10, [], [6, 30, 2], [6, 4], "The second prompt gets what is left of the budget, and the third must wait."),
        (10, 4, [], [30], [4], "Ask for room for the chunk, and not for the whole prompt."),
        (99, 6, [], [6, 3], [6], "Nobody is admitted with no tokens."),
        (99, 20, [(4, 1), (4, 1)], [2, 2], [2], "Only most_running requests may run at once."),
        (10, 20, [], [6, 8, 1], [6], "The second prompt has no room, and the third may not overtake it."),
    ):
        own = _scheduler(room, budget, running, waiting)
        old, queue = list(own.running), list(own.waiting)
        plan = own.admit(budget)
        found = [count for _, count in plan]
        assert found == counts, f"For prompts of {waiting} and a budget of {budget}, you plan {found}. {advice}"
        assert [request for request, _ in plan] == queue[: len(plan)], "Take the requests in the order of the queue."
        assert own.running == old + queue[: len(plan)], "Add each admitted request at the end of self.running."
        assert list(own.waiting) == queue[len(plan) :], "Only the admitted requests may leave self.waiting."
        _require_room(own, plan)


@exercise
def go_on() -> type:
    reload(scheduler)
    for room, budget, running, counts, staying, advice in (
        (99, 10, [(5, 1), (8, 1)], [1, 1], 2, "Each of them decodes one token."),
        (99, 10, [(5, 1), (9, 30)], [1, 9], 2, "The second is in its prompt, and gets what is left of the budget."),
        (99, 4, [(2, 9), (5, 1)], [4], 2, "The budget is used up by the first. The second keeps its blocks."),
        (12, 10, [(4, 1), (4, 1), (4, 1)], [1, 1], 2, "The cache is full, so the youngest must make room."),
        (10, 10, [(4, 1), (5, 1)], [1], 1, "The youngest has no room itself, and so is pre-empted."),
        (12, 10, [(4, 7), (4, 1), (4, 1)], [7], 1, "Two must go before the first has room."),
    ):
        own = _scheduler(room, budget, running, [3])
        old, queue = list(own.running), list(own.waiting)
        plan = own.go_on()
        found = [count for _, count in plan]
        assert found == counts, f"For (cached, pending) of {running} and room for {room}, you plan {found}. {advice}"
        assert own.running == old[:staying], f"The first {staying} should still be running. {advice}"
        assert [request for request, _ in plan] == old[: len(plan)], "Plan the oldest first."
        assert list(own.waiting) == old[staying:] + queue, (
            "The pre-empted go to the front of the queue, the oldest first."
        )
        assert not any(each.cached for each in old[staying:]), "A pre-empted request has nothing in the cache. Say so."
        _require_room(own, plan)
    return scheduler.Scheduler


@exercise
def repaired(settings: Settings, suspect: Settings, run: Callable[[Settings], list[Step]]) -> None:
    assert settings.blocks * settings.block_size <= suspect.blocks * suspect.block_size, "There is no more memory."
    assert settings.budget <= suspect.budget, "A larger budget would make every later token wait longer."
    before, after = run(suspect), run(settings)
    share = sum(each.recomputed for each in after) / sum(each.decoded + each.prefilled for each in after)
    assert share <= 0.05, f"{share:.1%} of the tokens are still computed a second time. Why do they leave the cache?"
    assert len(after) <= 2 * len(before), (
        f"This takes {len(after)} steps in place of {len(before)}. Too few run at once."
    )
