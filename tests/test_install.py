import sys
import sysconfig
from pathlib import Path

from helpers import ROOT, call, read

from floodwall.stages.scaffold import PARTS


def test_the_wheel_makes_the_same_workspace_as_the_checkout(tmp_path):
    call(tmp_path, sys.executable, "-m", "venv", "--without-pip", "env")
    call(tmp_path, "pip", "--python", "env/bin/python", "install", "--quiet", "--no-deps", ROOT)
    # The dependencies are borrowed, to save minutes. The checkout is not on the path.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    call(tmp_path, tmp_path / "env/bin/floodwall", "init", workspace := tmp_path / "my edge")

    for part in PARTS:
        for path in [ROOT / part, *(ROOT / part).glob("*.*")]:
            assert path.is_dir() or (workspace / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
    assert (workspace / "src/floodwall").resolve() == (packages / "floodwall").resolve()
    assert {path.suffix for path in Path(packages, "floodwall").rglob("*.*")} >= {".html", ".yaml"}
    call(workspace, "dvc", "repro", "ingest")
    assert read(workspace, "build/ingested/summary.json")["simulated"]
