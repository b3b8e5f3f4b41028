"""The Python interface."""

import polars as pl
import pytest
from helpers import as_cic, call, champion, simulated
from helpers import floodwall as command

import floodwall

CIC = as_cic(simulated(seed=9))


@pytest.fixture(scope="module")
def model(trained):
    return floodwall.load(trained)


@pytest.fixture(scope="module")
def expected(trained, tmp_path_factory):
    CIC.write_csv(source := tmp_path_factory.mktemp("frames") / "in.csv")
    command(trained, "score", source, "-o", out := source.with_suffix(".parquet"))
    return pl.read_parquet(out).select("score", "verdict", "reason")


def test_a_polars_frame_scores_as_on_the_command_line(model, expected):
    assert model.score(CIC).equals(expected)
    assert model.score(CIC.cast(pl.String)).equals(expected)
    assert model.score(CIC.clear()).schema == expected.schema


@pytest.mark.parametrize("kind", ["numpy", "nullable", "object", "sparse"])
def test_a_pandas_frame_keeps_its_index_and_marks_its_bad_rows(model, expected, kind):
    frame = CIC.to_pandas().iloc[::-1]
    frame = {"nullable": frame.convert_dtypes(), "object": frame.astype(object)}.get(kind, frame).copy()
    frame.loc[3, "Flow Duration"] = "soon" if kind == "object" else None
    scored = model.score(frame.astype({"Flow Duration": "Sparse[float64]"}) if kind == "sparse" else frame)
    assert scored.index.equals(frame.index)
    assert scored.loc[3, "reason"] == "Flow Duration is missing or not a number"
    assert scored.sort_index()["score"].drop(3).tolist() == [*expected["score"][:3], *expected["score"][4:]]


def test_it_loads_from_a_subfolder_or_a_bundle_and_names_mistakes(trained, model, tmp_path):
    assert floodwall.load(trained / "reports").version == model.version == champion(trained)
    assert floodwall.load(trained / "registry/models/floodwall" / model.version).simulated
    with pytest.raises(FileNotFoundError):
        floodwall.load(trained / "misspelt")
    with pytest.raises(floodwall.InputError, match="not in a workspace"):
        floodwall.load(tmp_path)
    with pytest.raises(floodwall.InputError, match='no "Fwd IAT Std" column'):
        model.score(CIC.drop("Fwd IAT Std"))
    with pytest.raises(TypeError, match="got list"):
        model.score(CIC.to_dicts())


def test_it_loads_no_training_library(trained):
    probe = "import sys, floodwall; floodwall.load(); print(*sys.modules)"
    assert not {"torch", "sklearn", "dvc", "prefect", "pandas"} & set(
        call(trained, "python", "-c", probe).stdout.split()
    )
