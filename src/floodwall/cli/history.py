"""Commands for the incidents that `floodwall watch` has kept."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from floodwall.cli.options import AsJson
from floodwall.support.clock import stamp
from floodwall.support.errors import RunError
from floodwall.workspace.folder import Workspace

if TYPE_CHECKING:
    from floodwall.monitoring.history.database import Database
    from floodwall.monitoring.history.entries import Entry

LISTED = 50
Id = Annotated[str, typer.Argument(metavar="ID", help="As `floodwall incidents` lists it, or its start.")]

app = typer.Typer(rich_markup_mode=None)


def _line(entry: Entry) -> str:
    states = ", ".join(filter(None, (entry.state, entry.word, entry.ban)))
    what = f"{entry.victim}  {' + '.join(entry.vectors)}, peak {entry.packets_per_second:,} packets/s"
    return f"{entry.id}  {stamp(entry.onset)}  {what} ({states})"


def _found(incident: str) -> tuple[Database, Entry]:
    from floodwall.monitoring.history import entries
    from floodwall.monitoring.history.database import Database

    database = Database(Workspace.find().history)
    return database, entries.find(database, incident)


@app.callback(invoke_without_command=True)
def incidents(
    context: typer.Context,
    as_json: AsJson = False,
    limit: Annotated[int | None, typer.Option(min=1, help=f"By default {LISTED}, and all as JSON.")] = None,
) -> None:
    """List the incidents that `watch` has kept, newest first; or show, confirm, dismiss or unban one.

    Example: floodwall incidents --json
    """
    if context.invoked_subcommand:
        return
    import msgspec

    from floodwall.monitoring.history import entries
    from floodwall.monitoring.history.database import Database

    found = entries.latest(Database(Workspace.find().history), limit or (-1 if as_json else LISTED))
    print(msgspec.json.encode(found).decode() if as_json else "\n".join(map(_line, found)) or "No incidents.")


@app.command()
def show(incident: Id, as_json: AsJson = False) -> None:
    """Show an incident's evidence, rules and timeline.

    Example: floodwall incidents show 9f2c
    """
    from floodwall.monitoring.history import details, entries
    from floodwall.service.console.wording import evidence_in_words

    database, entry = _found(incident)
    stored, deeds = details.load(database, entry), entries.deeds(database, entry.id)
    if as_json:
        print(json.dumps(details.as_shown(stored, deeds), indent=2))
        return
    event = stored.details.event
    print(
        _line(entry),
        f"{entry.packets:,} packets and {entry.bytes:,} bytes in all.",
        *evidence_in_words(event),
        sep="\n",
    )
    for rule in event.rules:
        lines = [f"tcpdump:  {rule.tcpdump}", *(f"nftables: {line}" for line in rule.nftables.splitlines())]
        print(
            f"\n{rule} {rule.note}".rstrip(), *lines, *(f"flowspec: {route}" for route in rule.flowspec), sep="\n    "
        )
    print("", *(f"{stamp(at)}  {text}" for at, text in sorted([*stored.details.timeline, *deeds])), sep="\n")


def _see_it_lifted(database: Database, entry: Entry) -> None:
    """A running daemon lifts it. With none, this command does."""
    from floodwall.monitoring.history import entries
    from floodwall.service.daemon.fleeting import lift_what_is_due

    if not entries.banned_within(database, entry):
        return
    if failing := lift_what_is_due(Workspace.find(), database):
        raise RunError(f"These could not be lifted: {', '.join(failing)}. `floodwall watch` goes on trying.")
    deadline = time.monotonic() + 10
    while entries.has_released_bans(database):
        if time.monotonic() > deadline:
            raise RunError("The daemon has not lifted it yet. Its log says why.")
        time.sleep(0.1)


@app.command()
def confirm(incident: Id) -> None:
    """Say that it was an attack. Every later champion must catch it.

    Example: floodwall incidents confirm 9f2c
    """
    from floodwall.monitoring.history import entries

    database, entry = _found(incident)
    entries.give_word(database, entry, "confirmed")
    print(f"{entry.id} is confirmed. The next run trains on it, and every later champion must catch it.")


@app.command()
def dismiss(incident: Id) -> None:
    """Say that it was a false alarm. That lifts its ban, and quiets the same traffic at the same target.

    Example: floodwall incidents dismiss 9f2c
    """
    from floodwall.monitoring.history import entries

    database, entry = _found(incident)
    entries.give_word(database, entry, "dismissed")
    _see_it_lifted(database, entry)
    others = [one.id for one in entries.banned_within(database, entry)]
    lifted = ", and its ban is lifted" if entry.ban and not others else ""
    print(f"{entry.id} is dismissed{lifted}. That traffic to {entry.victim} is now quiet.")
    if others:
        print(f"{entry.victim} is still banned for {', '.join(others)}. `floodwall incidents unban` lifts that.")


@app.command()
def unban(incident: Id) -> None:
    """Lift the bans on its victim now. The incident goes on, and is not acted on again.

    Example: floodwall incidents unban 9f2c
    """
    from floodwall.monitoring.history import entries

    database, entry = _found(incident)
    stood = entries.release(database, entry)
    _see_it_lifted(database, entry)
    print(f"{entry.victim} is unbanned." if stood else f"{entry.victim} has no ban.")
