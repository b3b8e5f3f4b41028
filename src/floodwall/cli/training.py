"""Commands that make a workspace and train in it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from floodwall.cli.options import Data
from floodwall.support.errors import RunError
from floodwall.workspace.folder import Workspace


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")], data: Data = None) -> None:
    """Make a workspace, ready for `dvc repro`.

    In an existing one, restore what is missing, renew what an upgrade has outdated, and link it to this installation.

    Example: floodwall init edge --data ~/flows
    """
    from floodwall.pipeline.scaffold import create
    from floodwall.workspace.params import DataParams

    workspace = create(folder, data)
    source = workspace.params.data.source
    what = "simulated traffic" if source == DataParams().source else source
    print(f"{workspace.root} is ready. In it, `floodwall watch` detects, and `floodwall run` trains on {what}.")


def examples(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a simulated router's exports to two files, one ordinary and one with a flood. Nothing is sent.

    Example: floodwall examples exports
    """
    from floodwall.pipeline.examples import write_examples

    for path, flows in write_examples(folder):
        print(f"Wrote {flows:,} simulated flows to {path}.")


def _print_outcome(workspace: Workspace) -> None:
    from floodwall.pipeline.decision import Decision, decision_path
    from floodwall.runtime.registry import Registry
    from floodwall.support.files import read_as, read_json

    registry, measured = Registry.of(workspace), read_json(workspace.reports / "metrics.json")["champion"] or {}
    print(f"\nLast decision: {read_as(decision_path(workspace), Decision).text}")
    if not (current := registry.current()):
        print("There is no champion yet.")
    elif measured.get("version") == current and "recall" in measured:
        print(
            "Champion: {name} {version}{caveat}. Recall {recall:.4f} at {fpr:.2%} false positives; "
            "Adv-5 {adv5_recall:.4f}, Adv-9 {adv9_recall:.4f}, adaptive {adaptive_recall:.4f}.".format(
                **measured, caveat=registry.champion().manifest.data.caveat
            )
        )
    else:
        print(f"Champion: {current}. `floodwall models` has its figures and the history.")
    if current and (context := registry.champion().manifest.context):
        figures: dict[str, Any] = context.metrics
        print(
            "With context: recall {recall:.4f} at {fpr:.2%} false positives; adaptive {adaptive_recall:.4f}, and "
            "{second_recall:.4f} against the second attacker. Its floods are simulated.".format(**figures)
        )
    if current and registry.champion().simulated:
        print("Train on your own data with --data PATH before you deploy it.")
    print(f"Report: {workspace.reports / 'index.html'}")


def run(data: Data = None) -> None:
    """Run the pipeline, and print the verdict.

    --data also sets data.source in params.yaml, so later runs use the same files.

    Example: floodwall run --data ~/flows
    """
    from floodwall.pipeline.exclusive import exclusive_run
    from floodwall.pipeline.params_file import set_source
    from floodwall.pipeline.repro import prepare, repro
    from floodwall.support.signals import interrupt_on_signals

    workspace = Workspace.find()
    interrupt_on_signals()
    with exclusive_run(workspace):
        if data:
            set_source(workspace, data)
        prepare(workspace)
        try:
            repro(workspace)
        except KeyboardInterrupt:
            raise RunError("The run was stopped. The next one keeps the stages that had finished.") from None
    _print_outcome(workspace)


def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run one stage. dvc.yaml calls this.

    Example: floodwall stage train forest
    """
    from floodwall.pipeline.running import run_stage

    run_stage(Workspace.find(), name, arguments or [])
