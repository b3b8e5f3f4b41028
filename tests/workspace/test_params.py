import pytest
from helpers import ROOT

from floodwall.pipeline import scaffold
from floodwall.support.errors import InputError
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import Params


def test_the_file_that_users_get_shows_the_defaults():
    assert Workspace(ROOT).params == Params()


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "gate:\n", "data: {}\nserve: {workers: 2}\n"])
def test_any_setting_may_be_left_out(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    assert Workspace(tmp_path).params == scaffold.create(tmp_path, None).params == Params()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  k: 24", "  top: 24", "select.top: no such setting"),
        ("fpr: 0.003", "fpr: 0,003", r"gate.fpr: .*'0,003'"),
        ("  k: 24", "  K: 24", "select.K: no such setting; check its spelling and case"),
        ("fpr: 0.003", "fpr: 3", "gate.fpr: .*less than or equal to 1"),
        ("source: build/simulated", "source: ~/flows", "does not expand ~"),
        ("folds: 0", "folds: '1'", "folds must be 0"),
        ("  k: 24", "\tk: 24", "not valid YAML"),
        ("seed: 0", "seed: 0\nseed: 1", "duplicate key"),
        ("extra_columns: []", "extra_columns: [Source IP]", "not a column that can be trained on"),
    ],
)
def test_wrong_params_name_the_key(tmp_path, old, new, message):
    path = scaffold.create(tmp_path, None).root / "params.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Workspace(tmp_path).params  # noqa: B018


def test_params_survive_windows(tmp_path):
    workspace = scaffold.create(tmp_path, None)
    clean, path = workspace.params, tmp_path / "params.yaml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").replace(b": anova", b": ANOVA"))
    assert Workspace(tmp_path).params == clean
