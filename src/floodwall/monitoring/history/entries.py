"""The list of incidents, and the operator's word on each."""

import ipaddress
import time
from typing import Any, Literal, NamedTuple

import msgspec

from floodwall.monitoring.history.database import Database
from floodwall.support.errors import InputError

Word = Literal["confirmed", "dismissed"]
BanState = Literal["banned", "dry run", "not placed"]
STATE = "json_extract(CAST(ban AS TEXT), '$.state')"  # of a ban, in SQL
MAX_CASES = 2000  # incidents with a word, which retention spares
DAY = 86_400


class Entry(msgspec.Struct, frozen=True):
    id: str
    victim: str
    vectors: list[str]
    onset: float
    last_seen: float
    ended: float | None
    reason: str | None
    packets: int  # in all, like the bytes
    bytes: int
    packets_per_second: int  # at its peak, like the bits
    bits_per_second: int
    model: str | None  # the champion when it began
    word: Word | None = None
    ban: BanState | None = None
    banned_until: float | None = None  # at the earliest

    @property
    def state(self) -> str:
        return "ended" if self.ended else "open"


class Deed(NamedTuple):
    time: float
    text: str


class UnknownIncidentError(InputError):
    pass


_ENTRIES = f"SELECT entry, word, {STATE}, until FROM incidents LEFT JOIN bans ON incident = id AND lifted IS NULL "
_decode = msgspec.json.Decoder(Entry).decode


def _entries(database: Database, rest: str, *values: object) -> list[Entry]:
    rows = database.rows(_ENTRIES + rest, *values) if database.exists() else []
    return [
        msgspec.structs.replace(_decode(entry), word=word, ban=ban, banned_until=until)
        for entry, word, ban, until in rows
    ]


def latest(database: Database, most: int = -1, skipped: int = 0) -> list[Entry]:
    chosen = "SELECT rowid FROM incidents ORDER BY onset DESC LIMIT ? OFFSET ?"  # which skips in the index alone
    return _entries(database, f"WHERE incidents.rowid IN ({chosen}) ORDER BY onset DESC", most, skipped)


def still_open(database: Database) -> list[Entry]:
    return _entries(database, "WHERE ended IS NULL")


def banned(database: Database) -> list[Entry]:
    found = _entries(database, "WHERE id IN (SELECT incident FROM bans WHERE lifted IS NULL)")
    return sorted(found, key=lambda entry: -entry.onset)


def banned_within(database: Database, entry: Entry) -> list[Entry]:
    """On its victim, or on a narrower prefix of that. They may share their rules."""
    whole = ipaddress.ip_network(entry.victim)
    return [
        other
        for other in banned(database)
        if other.victim == entry.victim or ("/" in other.victim and _is_in(ipaddress.ip_network(other.victim), whole))
    ]


def _is_in(part: Any, whole: Any) -> bool:
    return part.version == whole.version and part.subnet_of(whole)


def find(database: Database, start: str) -> Entry:
    """By its id, or the start of that."""
    start = start.strip().lower()
    found = _entries(database, "WHERE id >= ? AND id < ? LIMIT 2", start, start + "~") if start else []
    if len(found) != 1:
        what = "Several incidents have an id that starts with" if found else "No incident has the id"
        raise UnknownIncidentError(f'{what} "{start[:40]}". `floodwall incidents` lists them.')
    return found[0]


def deeds(database: Database, incident: str) -> list[Deed]:
    return [
        Deed(*row)
        for row in database.rows("SELECT time, text FROM actions WHERE incident = ? ORDER BY rowid", incident)
    ]


def give_word(database: Database, entry: Entry, word: Word) -> None:
    """A later word replaces an earlier one. A dismissal releases its ban, and those of its earlier pulses."""
    alike = [one for one in banned_within(database, entry) if one.ended and set(one.vectors) <= set(entry.vectors)]
    released = [entry.id, *(one.id for one in alike if one.word != "confirmed")] if word == "dismissed" else []
    with database.writing() as connection:
        connection.execute("UPDATE incidents SET word = ?, word_at = ? WHERE id = ?", (word, time.time(), entry.id))
        connection.execute("INSERT INTO actions VALUES (?, ?, ?)", (entry.id, time.time(), f"The operator {word} it."))
        connection.executemany("UPDATE bans SET is_released = 1 WHERE incident = ?", zip(released))


def release(database: Database, entry: Entry) -> bool:
    """Ask for every ban on its victim to be lifted. Return whether any stood."""
    victims = {entry.victim, *(one.victim for one in banned_within(database, entry))}
    with database.writing() as connection:
        query = "UPDATE bans SET is_released = 1 WHERE victim = ? AND lifted IS NULL"
        if stood := connection.executemany(query, zip(victims)).rowcount > 0:
            connection.execute(
                "INSERT INTO actions VALUES (?, ?, ?)", (entry.id, time.time(), "The operator unbanned it.")
            )
    return stood


def has_released_bans(database: Database) -> bool:
    """That are still to be lifted."""
    return bool(database.rows("SELECT 1 FROM bans WHERE lifted IS NULL AND is_released"))


def _megabytes(database: Database) -> float:
    query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
    query += "pragma_page_size"
    return database.rows(query)[0][0] / 2**20


def prune(database: Database, days: float, megabytes: float) -> None:
    """Delete the oldest, but none that is open, banned or among the latest with a word."""
    oldest = f"""
        SELECT id FROM incidents WHERE ended IS NOT NULL AND onset < ?
        AND id NOT IN (SELECT incident FROM bans WHERE lifted IS NULL)
        AND id NOT IN (SELECT id FROM incidents WHERE word IS NOT NULL ORDER BY word_at DESC LIMIT {MAX_CASES})
        AND (? OR (SELECT time FROM details WHERE details.id = incidents.id) < ?) ORDER BY onset LIMIT 100
    """
    before = time.time() - days * DAY
    while ids := database.rows(
        oldest, 1e18 if (is_full := _megabytes(database) > megabytes) else before, is_full, before
    ):
        with database.writing() as connection:
            for table, column in (
                ("incidents", "id"),
                ("details", "id"),
                ("actions", "incident"),
                ("bans", "incident"),
            ):
                connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", ids)
    with database.writing() as connection:  # those of `detect`, which stores no incident
        connection.execute("DELETE FROM bans WHERE lifted < ?", (before,))
        connection.execute(
            "DELETE FROM actions WHERE time < ? AND incident NOT IN (SELECT id FROM incidents)", (before,)
        )
