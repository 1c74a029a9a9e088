"""Exercise: hand out the blocks of a paged cache."""

from collections.abc import Hashable


class Allocator:
    """`tables` lists the blocks of each owner, in the order of its text. Block b has the slots from b * size on."""

    def __init__(self, blocks: int, size: int) -> None:
        self.size = size
        self.free = list(range(blocks))
        self.tables: dict[Hashable, list[int]] = {}

    def grow(self, owner: Hashable, tokens: int) -> bool:
        """Give the owner room for this many tokens in all. If that cannot be done, change nothing and return False."""
        ### BEGIN SOLUTION: take blocks from self.free
        table = self.tables.get(owner, [])
        lacking = -(-tokens // self.size) - len(table)
        if lacking > len(self.free):
            return False
        self.tables[owner] = table + [self.free.pop() for _ in range(lacking)]
        return True
        ### END SOLUTION

    def release(self, owner: Hashable) -> None:
        ### BEGIN SOLUTION: forget the owner, and free its blocks
        self.free.extend(self.tables.pop(owner))
        ### END SOLUTION

    def slots(self, owner: Hashable, start: int, stop: int) -> list[int]:
        ### BEGIN SOLUTION: return the slots of the owner's tokens from start up to stop
        own = self.tables[owner]
        return [own[place // self.size] * self.size + place % self.size for place in range(start, stop)]
        ### END SOLUTION
