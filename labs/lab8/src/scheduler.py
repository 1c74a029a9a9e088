"""Exercises: decide what each step of the engine computes."""

from collections import deque

from .blocks import Allocator
from .requests import Request

# Each request that is in a step, with the number of its pending tokens that the step takes.
Plan = list[tuple[Request, int]]


class Scheduler:
    """`budget` is the most tokens in a step. `running` holds the requests that have blocks, the oldest first."""

    def __init__(self, allocator: Allocator, budget: int, most_running: int) -> None:
        self.allocator = allocator
        self.budget = budget
        self.most_running = most_running
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []

    def plan(self) -> Plan:
        before = len(self.running)
        plan = self.go_on()
        # Whoever was just sent back would only be admitted again.
        if len(self.running) == before:
            plan += self.admit(self.budget - sum(count for _, count in plan))
        return plan

    def admit(self, budget: int) -> Plan:
        plan = []
        ### BEGIN SOLUTION: move requests from waiting to running, and add them to the plan
        while self.waiting and budget > 0 and len(self.running) < self.most_running:
            newcomer = self.waiting[0]
            chunk = min(newcomer.pending, budget)
            if not self.allocator.grow(newcomer, chunk):
                break
            self.running.append(self.waiting.popleft())
            plan.append((newcomer, chunk))
            budget -= chunk
        ### END SOLUTION
        return plan

    def go_on(self) -> Plan:
        plan = []
        ### BEGIN SOLUTION: add the running requests to the plan, and pre-empt some if the blocks run out
        left = self.budget
        while len(plan) < len(self.running) and left > 0:
            request = self.running[len(plan)]
            count = min(request.pending, left)
            if self.allocator.grow(request, request.cached + count):
                plan.append((request, count))
                left -= count
            else:
                youngest = self.running.pop()
                self.allocator.release(youngest)
                youngest.cached = 0
                self.waiting.appendleft(youngest)
        ### END SOLUTION
        return plan

    def remove(self, request: Request) -> None:
        """It has finished, or its client has gone."""
        if request in self.running:
            self.running.remove(request)
            self.allocator.release(request)
        elif request in self.waiting:
            self.waiting.remove(request)
