"""Commands that list the models and choose the champion."""

import json
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from floodwall.cli.options import AsJson, Version
from floodwall.support.errors import InputError
from floodwall.workspace.folder import Workspace

if TYPE_CHECKING:
    from floodwall.runtime.bundle import Bundle
    from floodwall.runtime.registry import Registry


def _registry() -> Registry:
    from floodwall.runtime.registry import Registry

    return Registry.of(Workspace.find())


def _about(registry: Registry, version: str) -> tuple[dict[str, object], str]:
    """For JSON, and in words."""
    try:
        bundle = registry.open(version)
    except InputError as error:
        return {"error": str(error)}, str(error)
    name, lineage = bundle.manifest.name, bundle.manifest.lineage
    recall, fpr, adaptive = (lineage.metrics[name] for name in ("recall", "fpr", "adaptive_recall"))
    figures = f"recall {recall:.4f} at {fpr:.2%} false positives, adaptive {adaptive:.3f}"
    caveat = bundle.manifest.data.caveat
    return {"name": name, "simulated": bundle.simulated, **asdict(lineage)}, f"{name:12} {figures}{caveat}"


def models(as_json: AsJson = False) -> None:
    """List every champion so far, any candidates, and the history.

    Example: floodwall models --json
    """
    import msgspec

    registry = _registry()
    history, current, candidates = registry.state().history, registry.current(), registry.candidates()
    about = {version: _about(registry, version) for version in (*registry.past_champions(), *candidates)}
    if as_json:
        listed = [
            {"version": version, "champion": version == current, "candidate": version in candidates, **fields}
            for version, (fields, _) in about.items()
        ]
        print(json.dumps({"champion": current, "models": listed, "history": msgspec.to_builtins(history)}, indent=2))
        return
    if not about:
        print("There is no champion yet. Train one with `floodwall run`.")
    for version, (_, words) in about.items():
        role = "champion" if version == current else "candidate" if version in candidates else ""
        print(f"{role:10}{version}  {words}")
    for change in history:
        print(f"{change.time}  {change.event} to {change.version}")


def promote(
    version: Version,
    force: Annotated[bool, typer.Option("--force", help="Let a demo model replace one trained on real data.")] = False,
) -> None:
    """Make a candidate, or an earlier champion, the champion.

    The registry holds only models that passed their gates. A running service follows within seconds.

    Example: floodwall promote 3ec45ecef8a9
    """
    from floodwall.monitoring.history.cases import missed_by
    from floodwall.monitoring.history.database import Database

    registry = _registry()
    bundle, champion = registry.open(version), registry.newest_whole()
    if bundle.version == registry.current():
        print(f"{bundle.manifest.name} {bundle.version} is the champion already.")
        return
    if champion and bundle.simulated and not champion.simulated and not force:
        raise InputError(f"{bundle.version} was trained on simulated data, and the champion was not. Add --force.")
    if missed := missed_by(bundle, Database(Workspace.find().history)):
        raise InputError(f"{bundle.version} cannot be the champion, since {missed}.")
    registry.promote(bundle.version)
    print(f"The champion is now {bundle.manifest.name} {bundle.version}. `floodwall package` builds its Bento.")


def _require_no_new_misses(champion: Bundle, earlier: Bundle) -> None:
    """What the champion misses too is no reason to keep it, and neither is a history that cannot be read."""
    from floodwall.detection.judges import judge_of
    from floodwall.monitoring.history import cases
    from floodwall.monitoring.history.database import Database, StoreError
    from floodwall.support.progress import say

    try:
        told = cases.evidence(Database(Workspace.find().history))
    except StoreError as error:
        say(f"warning: confirmed incidents are not checked. {error}")
        return
    now, then = (cases.misjudged(judge_of(bundle), told, attack=True) for bundle in (champion, earlier))
    if missed := [incident for incident in then if incident not in now]:
        raise InputError(
            f"{earlier.version} misses the confirmed incident {missed[0]}, which the champion catches. "
            "Add --force to go back to it all the same."
        )


def rollback(
    force: Annotated[bool, typer.Option("--force", help="Even if that one misses a confirmed incident.")] = False,
) -> None:
    """Make the previous champion current again.

    A running service follows within seconds, and no later run promotes the same model again.

    Example: floodwall rollback
    """
    registry = _registry()
    champion = registry.whole(registry.current() or "")
    if force or not champion:
        bundle = registry.rollback()
    else:
        bundle = registry.rollback(partial(_require_no_new_misses, champion))
    print(f"The champion is {bundle.manifest.name} {bundle.version} again.")
