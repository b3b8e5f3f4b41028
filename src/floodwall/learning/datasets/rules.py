"""Labelling captures and unlabelled records by file, address and time, from a labels.yaml beside them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from dateutil.parser import ParserError, parse
from pydantic import BeforeValidator, Field, model_validator

from floodwall.records.addresses import parse_addresses
from floodwall.records.labels import BENIGN
from floodwall.records.networks import Networks
from floodwall.records.schema import Array
from floodwall.sources.address_lists import read_networks
from floodwall.sources.folders import RULES, DataFile, check_patterns
from floodwall.sources.tables.reader import Batch
from floodwall.sources.tables.times import Clock, DateOrder
from floodwall.support.errors import InputError
from floodwall.support.settings import Strict, load

Listed = Annotated[tuple[str, ...], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


def _offset(zone: str | None, seconds: int | None) -> int | None:
    if zone and seconds is None:
        raise ValueError(f"give {zone} as an offset, like +01:00")
    if not -12 * 3600 <= (seconds or 0) <= 14 * 3600:  # 14:03-15:00 is a range
        raise OverflowError
    return seconds


def _read_moment(value: Any) -> Any:
    """Any spelling that can mean only one time."""
    if isinstance(value, int | float) and not 1e9 <= value <= 1e10:  # 20240502 is no count of seconds since 1970
        value = str(value)
    if not isinstance(value, str):
        return value
    text = re.sub(r"(?i)(UTC|GMT) *(?=[+-]\d)", "", value.strip())  # dateutil would take UTC+2 for two hours behind
    with suppress(ParserError, OverflowError):
        one, other = (
            parse(text, dayfirst=flip and not text[:4].isdigit(), default=default, tzinfos=_offset)
            for flip, default in ((False, datetime(1, 1, 1)), (True, datetime(2, 2, 2)))  # a missing part differs too
        )
        if one == other and re.search(rf"(?<!\d){one.year}", text):
            return one
    raise ValueError("that is not one certain time; write it like 2024-05-02T14:03:00Z")


Moment = Annotated[datetime, BeforeValidator(_read_moment)]


def _microseconds(moment: datetime) -> int:
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)


class _AnyCase(Strict):
    @model_validator(mode="before")
    @classmethod
    def _lower_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(lowered := {str(key).lower(): given[key] for key in given}) == len(given):
            return lowered
        return given


class Written(_AnyCase):
    label: Annotated[str, Field(min_length=1)]
    files: Listed = ("*",)
    src: Listed = ()
    dst: Listed = ()
    address: Listed = ()  # either end
    start: Moment | None = None
    end: Moment | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start and self.end and _microseconds(self.end) <= _microseconds(self.start):
            raise ValueError("end must be after start")
        return self


class RulesFile(_AnyCase):
    rules: list[Written]
    dates: DateOrder | None = None


@dataclass(frozen=True)
class Rule:
    name: str  # for messages
    written: Written
    src: Networks
    dst: Networks
    address: Networks

    @property
    def catches_all(self) -> bool:
        return self.written.model_dump(exclude_defaults=True).keys() == {"label"}


@dataclass(frozen=True)
class Rules:
    """Those that apply to one file. The first that matches a flow labels it."""

    rules: Sequence[Rule]
    clock: Clock

    @property
    def timed(self) -> bool:
        return any(rule.written.start or rule.written.end for rule in self.rules)

    def labels(self, places: pl.Series) -> pl.Series:
        return pl.Series([*(rule.written.label for rule in self.rules), None], dtype=pl.String).gather(places)

    def match(self, source: tuple[Array, Array], destination: tuple[Array, Array], start: Array) -> pl.Series:
        """The place of each flow's rule, or one past the last."""
        chosen = np.full(len(start), len(self.rules))
        for at, rule in reversed(list(enumerate(self.rules))):
            match = np.ones(len(chosen), bool)
            if rule.src:
                match &= rule.src.contain(*source)
            if rule.dst:
                match &= rule.dst.contain(*destination)
            if rule.address:
                match &= rule.address.contain(*source) | rule.address.contain(*destination)
            if rule.written.start:
                match &= start >= _microseconds(rule.written.start)
            if rule.written.end:
                match &= start < _microseconds(rule.written.end)
            chosen[match] = at
        return pl.Series(chosen)

    def match_batch(self, batch: Batch) -> pl.Series:
        """It needs only the columns that the rules ask about."""
        unused = np.zeros(len(batch), np.uint64)
        source = destination = unused, unused
        if any(rule.src or rule.dst or rule.address for rule in self.rules):
            batch.require(("src_ip", "dst_ip"), f"its rule in {RULES}")
            source, destination = parse_addresses(batch.details["src_ip"]), parse_addresses(batch.details["dst_ip"])
        if not self.timed:
            return self.match(source, destination, unused)
        batch.require(("time",), f"its rule in {RULES}")
        times = self.clock.microseconds(batch.details["time"], batch.name)
        # A row with no time must not fall through to a later rule.
        return self.match(source, destination, times.fill_null(0).to_numpy()).set(times.is_null(), len(self.rules))


def rules_for(files: Sequence[DataFile]) -> dict[DataFile, Rules]:
    """Each file's rules: those of the nearest labels.yaml first, and last, that a folder called benign is benign."""
    found: dict[DataFile, list[Rule]] = {file: [] for file in files}
    orders: dict[DataFile, DateOrder] = {}
    folders = {file.path.parents[up] for file in files for up in range(len(file.name.parts))}
    for folder in sorted(folders, key=lambda folder: (-len(folder.parts), folder)):
        if not (path := folder / RULES).is_file():
            continue
        below = {
            file: DataFile(file.path, PurePosixPath(file.path.relative_to(folder).as_posix()), file.source)
            for file in files
            if file.path.is_relative_to(folder)
        }
        document = load(RulesFile, path)
        orders = dict.fromkeys(below, document.dates) | orders if document.dates else orders
        for number, written in enumerate(document.rules, 1):
            check_patterns(written.files, list(below.values()), str(path))
            rule = Rule(
                f'{path}: rule {number}, for "{written.label}",',
                written,
                *(read_networks(ends, folder, str(path)) for ends in (written.src, written.dst, written.address)),
            )
            for file, relative in below.items():
                if any(map(relative.matches, written.files)):
                    found[file].append(rule)
    for file in files:
        if BENIGN in (part.lower() for part in (file.source, *file.name.parent.parts)):
            found[file].append(Rule("The folder's name", Written(label=BENIGN), Networks(), Networks(), Networks()))
    remedy = f"Add `dates: day-first` or `dates: month-first` to {RULES}."
    return {file: Rules(found[file], Clock(orders.get(file), remedy)) for file in files}


def require_use(rules: Mapping[DataFile, Rules], used: Mapping[DataFile, set[int]]) -> None:
    """A mistyped address or time would otherwise leave a flood to a later rule, which may call it benign."""
    tried = [(rule, at in used[file]) for file in rules if used[file] for at, rule in enumerate(rules[file].rules)]
    matched = {rule.name for rule, hit in tried if hit}
    for rule, _ in tried:
        if rule.name not in matched and not rule.catches_all:
            raise InputError(
                f"{rule.name} labels no flow. Check its addresses, its time zone and the rules before it, or remove it."
            )
