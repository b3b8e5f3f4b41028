"""One budget of memory for all the requests that a worker holds."""

import threading
from dataclasses import dataclass, field

from floodwall.service.refusals import RefusalError, busy


@dataclass
class Budget:
    megabytes: int
    held: int = 0  # bytes
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class Claim:
    """One request's part of the budget. It asks before it takes."""

    budget: Budget
    held: int = 0

    def resize(self, size: int) -> None:
        budget, limit = self.budget, self.budget.megabytes << 20
        if size > limit:
            raise RefusalError(413, f"The request needs over {budget.megabytes:,} MB of memory. Split it.")
        with budget.lock:
            if budget.held + size - self.held > limit:
                raise busy("Other requests hold the memory that this one needs.")
            budget.held += size - self.held
            self.held = size
