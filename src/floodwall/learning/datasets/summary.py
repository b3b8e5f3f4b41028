"""What ingest found in the training files."""

from collections import Counter
from dataclasses import dataclass

from floodwall.runtime.manifest import Group
from floodwall.sources.tables.dialects import Meter


@dataclass(frozen=True)
class LeftOut:
    """The distinct records of a group that are beyond data.max_family_rows."""

    source: str
    family: str
    rows: int


@dataclass(frozen=True)
class FileSummary:
    name: str
    source: str
    dialect: str
    rows: int
    rejected: dict[str, int]  # broken rows, by reason
    set_aside: dict[str, int]  # other intrusions and unlabelled rows, by label


@dataclass(frozen=True)
class DataSummary:
    meter: Meter
    simulated: bool
    hash: str
    distinct: int
    tied: int  # distinct records labelled attack as often as benign
    outvoted: int  # rows that lost to their duplicates' label
    left_out: list[LeftOut]
    splits: dict[str, int]
    groups: list[Group]
    files: list[FileSummary]
    passed_over: list[str]
    attacks_are_simulated: bool = False  # the files had none

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def rejected(self) -> Counter[str]:
        return sum((Counter(file.rejected) for file in self.files), Counter())

    @property
    def set_aside(self) -> Counter[str]:
        return sum((Counter(file.set_aside) for file in self.files), Counter())
