from dataclasses import replace

import pytest
from helpers import floodwall, promote

from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.support.errors import InputError
from floodwall.workspace.folder import Workspace


def test_corrupt_bundles_are_named_passed_over_and_restored(workspace):
    registry = Registry.of(Workspace(workspace))
    first = registry.champion()
    second, _ = (promote(workspace, threshold=threshold) for threshold in (0.5, 0.6))
    (registry.folder(second.version) / "record.onnx").write_bytes(b"")
    assert registry.rollback().version == first.version
    (registry.folder(first.version) / "record.onnx").unlink()
    assert "is corrupt" in floodwall(workspace, "score", "any.csv", "-o", "out.csv", expect=2).stderr
    floodwall(workspace, "run")
    assert registry.champion().version == first.version


def test_bundles_that_behave_differently_have_different_versions(trained):
    bundle = Registry.of(Workspace(trained)).champion()
    manifest, victim = bundle.manifest, bundle.manifest.victim
    changes = [
        {},
        {"victim": replace(victim, uses_record_model=not victim.uses_record_model)},
        {"victim": replace(victim, features=["packets"])},
        {"families": ["syn"]},
        {"data": replace(manifest.data, simulated=False)},
    ]
    assert len({bundle.changed(**change).version for change in changes}) == len(changes)
    assert bundle.changed(lineage=replace(manifest.lineage, commit="another")).version == bundle.version


def test_a_service_account_can_read_what_is_stored(trained):
    usual = (trained / "registry").stat().st_mode
    assert [folder.stat().st_mode for folder in trained.glob("registry/*/floodwall/*/")] == [usual] * 2


def test_a_bundle_that_may_not_be_read_is_not_called_corrupt(tmp_path, monkeypatch):
    def refuse(path):  # permissions do not bind root, who may be running this
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr("pathlib.Path.read_bytes", refuse)
    with pytest.raises(InputError, match="may not read") as raised:
        Bundle.open(tmp_path)
    assert "corrupt" not in str(raised.value)
