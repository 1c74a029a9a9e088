"""The baseline: static batching, in the same engine."""

from .scheduler import Plan, Scheduler


class StaticScheduler(Scheduler):
    """It starts a batch only when the last has ended, and reserves each request's full length beforehand."""

    def plan(self) -> Plan:
        if not self.running:
            while self.waiting and len(self.running) < self.most_running:
                first = self.waiting[0]
                if not self.allocator.grow(first, len(first.prompt) + first.most):
                    break
                self.running.append(self.waiting.popleft())
        return [(request, request.pending) for request in self.running]
