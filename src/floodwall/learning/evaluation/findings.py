"""What a suite of expectations found. Apart from the checking, since Great Expectations takes seconds to load."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Finding:
    column: str
    rule: str
    seen: str
    why: str
    fatal: bool

    def __str__(self) -> str:
        return f"{self.column}: {self.rule}: {self.seen}. {self.why}"


@dataclass(frozen=True)
class Validation:
    rows: int
    rules: int
    failed: list[Finding]
