"""The `floodwall` command. Each command imports what it needs when it runs, so that all start quickly."""

import io
import sys
from typing import Annotated

import typer

from floodwall.cli import history, incidents, models, operations, packets, records, training, watching
from floodwall.support.errors import InputError, RunError, explained
from floodwall.support.startup import collect_garbage_less_often, without_linear_algebra

app = typer.Typer(
    help="Train, harden, gate and serve a DDoS detector.\n\nExample: floodwall init demo && cd demo && floodwall run",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(training.init, training.examples, training.run, records.inspect, records.score),
    *(models.models, records.compare, models.promote, models.rollback),
    *(packets.meter, incidents.detect, incidents.learn, watching.watch, watching.vouch, packets.simulate),
    *(operations.serve, operations.package, operations.drift, operations.schedule),
):
    app.command()(command)
app.add_typer(history.app, name="incidents")
app.command(hidden=True)(training.stage)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"floodwall {version('floodwall')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    if context.invoked_subcommand in ("score", "meter", "detect", "learn", "inspect"):
        without_linear_algebra()


def main() -> None:
    """Exit 2 on bad input and 1 when a run cannot finish, with a message and no traceback."""
    collect_garbage_less_often()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels and paths may not fit the terminal's encoding
    try:
        with explained():
            app(prog_name="floodwall")
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
