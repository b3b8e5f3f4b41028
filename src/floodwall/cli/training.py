"""Commands that make and manage the champion."""

import json
from pathlib import Path
from typing import Annotated

import typer

from floodwall.cli.options import AsJson, Data
from floodwall.errors import InputError
from floodwall.files import read_json
from floodwall.workspace import Workspace


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")], data: Data = None) -> None:
    """Make a workspace, ready for `dvc repro`.

    In an existing one, restore what is missing and link it to this installation.

    Example: floodwall init edge --data ~/flows
    """
    from floodwall.stages.scaffold import create

    workspace = create(folder, data)
    print(f"{workspace.root} is ready. In it, `floodwall run` or `dvc repro` trains on {data or 'data.source'}.")


def run(data: Data = None) -> None:
    """Run the pipeline, and print the verdict.

    --data also sets data.source in params.yaml, so later runs use the same files.

    Example: floodwall run --data ~/flows
    """
    from floodwall.stages.exclusive import exclusive_run
    from floodwall.stages.repro import prepare, repro
    from floodwall.stages.scaffold import set_source

    workspace = Workspace.find()
    with exclusive_run(workspace):
        if data:
            set_source(workspace, data)
        prepare(workspace)
        repro(workspace)
    champion = read_json(workspace.reports / "metrics.json")["champion"]
    print(f"\nLast decision: {read_json(workspace.registry.home / 'decision.json')['decision']}")
    if champion["version"] == (current := workspace.registry.current()) and "recall" in champion:
        print(
            "Champion: {name} {version}. Recall {recall:.4f} at {fpr:.2%} false positives; Adv-5 {adv5_recall:.4f}, "
            "Adv-9 {adv9_recall:.4f}, adaptive {adaptive_recall:.4f}.".format(**champion)
        )
    else:
        since = ", after a rollback" * (champion["version"] != current)
        print(f"Champion: {current}{since}. `floodwall models` has its figures.")
    if workspace.registry.champion().simulated:
        print("It was trained on simulated data. Train on your own with --data PATH before you deploy it.")
    print(f"Report: {workspace.reports / 'index.html'}")


def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run one stage. dvc.yaml calls this.

    Example: floodwall stage train forest
    """
    from floodwall.stages.repro import run_stage

    run_stage(Workspace.find(), name, arguments or [])


def models(as_json: AsJson = False) -> None:
    """List every champion so far, and the history.

    Example: floodwall models --json
    """
    from floodwall.runtime.bundle import Bundle

    registry = Workspace.find().registry
    history, current = registry.state()["history"], registry.current()
    listed = []
    for version in dict.fromkeys(event["version"] for event in history):
        entry = {"version": version, "champion": version == current}
        try:
            bundle = Bundle.open(registry.folder(version))
            listed.append(
                entry | {"name": bundle.manifest["name"], "simulated": bundle.simulated, **bundle.manifest["lineage"]}
            )
        except InputError as error:
            listed.append(entry | {"error": str(error)})
    if as_json:
        print(json.dumps({"champion": current, "models": listed, "history": history}, indent=2))
        return
    if not listed:
        print("There is no champion yet. Train one with `floodwall run`.")
    for model in listed:
        figures = "{name:12} recall {metrics[recall]:.4f} at {metrics[fpr]:.2%} false positives, adaptive {metrics[adaptive_recall]:.3f}"  # noqa: E501
        about = model.get("error") or figures.format(**model) + " (simulated)" * model["simulated"]
        print(f"{'champion' if model['champion'] else '':9}{model['version']}  {about}")
    for event in history:
        print("{time}  {event} to {version}".format(**event))


def rollback() -> None:
    """Make the previous champion current again.

    A running service follows within seconds, and no later run promotes the same model again.

    Example: floodwall rollback
    """
    bundle = Workspace.find().registry.rollback()
    print(f"The champion is {bundle.manifest['name']} {bundle.version} again.")
