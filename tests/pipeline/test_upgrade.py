"""A workspace of the first release. tests/workspace1 has the files that its `init` wrote: never edit them."""

import shutil

import polars as pl
import pytest
from helpers import ONE_DETECTOR, ROOT, SHRUNKEN, floodwall, floodwall_json, set_params, snapshot
from packets import traffic
from pcaps import pcap
from servers import serving


@pytest.fixture
def old(tmp_path):
    folder = tmp_path / "edge"
    for part in ("tests/workspace1", "tests/format1"):
        shutil.copytree(ROOT / part, folder, dirs_exist_ok=True)
    (folder / "src").mkdir()
    (folder / "src/floodwall").symlink_to(ROOT / "src/floodwall")
    return folder


def test_it_goes_on_working_untouched(old, tmp_path):
    before = snapshot(old / "serving") | snapshot(old / "flows")
    verdicts = pl.read_csv(old / "records.csv")["verdict"].to_list()
    assert pl.read_csv(floodwall(old, "score", "records.csv").stdout.encode())["verdict"].to_list() == verdicts
    with serving(old, tmp_path / "serve.log") as client:
        assert client.post("/v1/score", content=(old / "records.csv").read_bytes()).json()["verdicts"] == verdicts
    (old / "flood.pcap").write_bytes(pcap(traffic((3000, 0, 0.2), seconds=0.2)))
    assert "SYN flood" in floodwall(old, "detect", "flood.pcap").stdout
    assert floodwall_json(old, "drift")["rows"] >= 700
    assert floodwall_json(old, "models")["models"][0]["version"] in floodwall(old, "rollback").stdout
    assert "floodwall init ." in floodwall(old, "run", expect=2).stderr
    assert snapshot(old / "serving") | snapshot(old / "flows") == before


def test_init_renews_it_keeps_the_users_edits_and_it_trains_again(old):
    set_params(old, ONE_DETECTOR, **SHRUNKEN | {"controls": {"gan_seeds": 0}})
    for name, line in (("flows/training.py", "# mine\n"), (".gitignore", "/secrets/\n")):
        (old / name).write_text((old / name).read_text() + line)
    edited, settings = (old / "flows/training.py").read_bytes(), (old / "params.yaml").read_bytes()
    assert "kept as training.py.old1" in floodwall(old, "init", ".").stderr
    assert [path.read_bytes() for path in old.rglob("*.old*")] == [edited]
    assert (old / "params.yaml").read_bytes() == settings and "/secrets/" in (old / ".gitignore").read_text()
    for name in ("dvc.yaml", "flows/training.py", "flows/monitoring.py", "serving/service.py"):
        assert (old / name).read_bytes() == (ROOT / name).read_bytes()
    assert floodwall(old, "init", ".").stderr == ""
    assert "is the new champion" in floodwall(old, "run").stdout
    assert len(floodwall_json(old, "models")["models"]) == 3
