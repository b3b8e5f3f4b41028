"""What a suite of expectations found. Apart from the checking, since Great Expectations takes seconds to load."""

from dataclasses import dataclass

from floodwall.support.errors import InputError
from floodwall.support.progress import say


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


def require_passing(name: str, result: Validation) -> None:
    if fatal := "".join(f"\n  {finding}" for finding in result.failed if finding.fatal):
        raise InputError(f"The {name} data fails expectations/{name}.json. Mend the data or the rule.{fatal}")
    warnings = "".join(f"\n  {finding}" for finding in result.failed)
    say(f"The {name} data passes {result.rules} rules{', with warnings:' + warnings if warnings else '.'}")
