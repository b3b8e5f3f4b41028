"""From a capture of ordinary traffic, with no attack and no label, to a champion that judges records in context."""

import numpy as np
import polars as pl
import pytest
from exports import as_ipfix, as_sflow
from helpers import LOOSE, as_cic, copy_workspace, floodwall, floodwall_json, new_workspace, read, set_params, simulated
from packets import traffic
from pcaps import pcap
from servers import serving

import floodwall as api
from floodwall.records.schema import CONTEXT
from floodwall.simulation.applications import TRAINED_ON, applications
from floodwall.sources.packets.packet import in_time_order

pytestmark = pytest.mark.xdist_group("context")
ORDINARY = in_time_order(applications(TRAINED_ON, 40, np.random.default_rng(7)), traffic(seconds=20))
FLOODED = traffic((3000, 2, 4), seconds=4)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = new_workspace(tmp_path_factory.mktemp("context") / "workspace")
    (folder / "data/own/benign").mkdir(parents=True)
    (folder / "data/own/benign/monday.pcap").write_bytes(pcap(ORDINARY))
    (folder / "flood.pcap").write_bytes(pcap(FLOODED))
    in_context = {"scenarios": 1, "generator_steps": 20, "trees": 60, "target_fpr": 0.01}
    gate = LOOSE | {"context": LOOSE | {"recall": 0.85, "fpr": 0.04, "source_recall": 0.8, "source_fpr": 0.05}}
    gate["context"]["second_recall"] = 0
    set_params(folder, context=in_context, gate=gate, controls={"gan_seeds": 0}, serve={"workers": 1})
    floodwall(folder, "run", "--data", "data")
    floodwall(folder, "meter", "flood.pcap", "-o", "flood.csv")
    return folder


def scored(folder, *arguments):
    return pl.read_csv(floodwall(folder, "score", *arguments).stdout.encode(), infer_schema_length=None)


def test_the_run_says_what_is_real_and_what_is_simulated(own):
    context = read(own, "reports/metrics.json")["with_context"]
    assert context["recall"] > 0.85 and context["fpr"] < 0.04
    page = (own / "reports/index.html").read_text()
    assert "with context" in page and "simulated" in page
    assert "trained on simulated attacks" in floodwall(own, "run").stdout
    assert "trained on simulated attacks" in floodwall(own, "models").stdout
    assert "trained on simulated attacks" in floodwall(own, "score", "flood.csv").stderr


def test_a_flood_is_flagged_in_every_form_and_the_visits_beside_it_are_not(own):
    (own / "flood.ipfix").write_bytes(as_ipfix(FLOODED))
    (own / "flood.sflow").write_bytes(as_sflow(FLOODED, 8))
    for name in ("flood.pcap", "flood.csv", "flood.ipfix", "flood.sflow"):
        rows = scored(own, name)
        assert (rows["verdict"] == "attack").sum() > 0.9 * 6000 / (8 if "sflow" in name else 1), name
    is_visit = pl.read_csv(own / "flood.csv")["bwd_bytes"] > 0
    assert is_visit.sum() > 80 and (scored(own, "flood.csv").filter(is_visit)["verdict"] == "benign").all()


def test_the_same_records_are_ordinary_where_there_is_no_flood(own):
    (own / "few.pcap").write_bytes(pcap(traffic((8, 0, 10), seconds=10)))
    assert set(scored(own, "few.pcap")["verdict"]) == {"benign"}


def test_each_row_gets_the_model_for_it_through_every_interface(own):
    records = pl.read_csv(own / "flood.csv", infer_schema_length=None)[::20]
    mixed = records.with_columns(pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.col(CONTEXT)))
    mixed.write_csv(own / "mixed.csv")
    champion = api.load(own)
    situated, alone = (champion.score(frame)["score"] for frame in (records, records.drop(CONTEXT)))
    expected = np.where(np.arange(records.height) % 2 == 0, situated, alone)
    assert (situated != alone).all()
    assert champion.score(mixed)["score"].to_list() == pytest.approx(expected)
    from_the_file = scored(own, "mixed.csv", "--explain")
    assert from_the_file["score"].to_list() == pytest.approx(expected)
    assert (from_the_file["why"].is_not_null() == (from_the_file["verdict"] == "attack")).all()
    assert "(usually " in from_the_file["why"].drop_nulls()[0]
    assert champion.score(mixed, explain=True)["why"].to_list() == from_the_file["why"].to_list()

    with serving(own, own / "serve.log") as client:
        for body in ({"content": (own / "mixed.csv").read_bytes()}, {"json": {"records": mixed.to_dicts()}}):
            answer = client.post("/v1/score?explain=true", **body).json()
            assert answer["scores"] == pytest.approx(expected, abs=1e-5)
            assert answer["why"] == from_the_file["why"].to_list()
        assert "why" not in client.post("/v1/score", json={"records": mixed.head(1).to_dicts()}).json()
        assert client.post("/v1/score?explain=perhaps", json={"records": []}).status_code == 400
        assert client.get("/v1/model").json()["context_metrics"]["recall"] > 0.85


def test_part_of_a_context_is_refused_by_name(own):
    records = pl.read_csv(own / "flood.csv", infer_schema_length=None).head(3)
    with pytest.raises(api.InputError, match="context_senders"):
        api.load(own).score(records.drop("context_senders"))
    verdicts = api.load(own).score(records.with_columns(context_senders=pl.Series([1, None, -1])))
    assert (verdicts["verdict"] == "invalid").to_list() == [False, True, True]


def test_drift_is_checked_against_the_model_that_judges(own):
    floodwall(own, "meter", "data/own/benign/monday.pcap", "-o", "monday.parquet")
    changed = pl.read_parquet(own / "monday.parquet").with_columns(pl.col("context_sampling") * 1000)
    changed.write_parquet(own / "changed.parquet")
    found = floodwall_json(own, "drift", "changed.parquet")
    assert found["status"] == "drifted" and "context_sampling" in str(found)


def test_a_context_gate_that_fails_keeps_the_champion(own, tmp_path):
    folder = copy_workspace(own, tmp_path / "workspace")
    set_params(folder, gate={"context": {"second_recall": 1}})
    assert "gate.context.second_recall" in floodwall(folder, "run", expect=1).stderr
    assert read(folder, "registry/champion.json") == read(own, "registry/champion.json")
    as_cic(simulated()).write_csv(folder / "cic.csv")
    assert set(scored(folder, "cic.csv")["verdict"]) == {"attack", "benign"}
