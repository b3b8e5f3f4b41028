"""Training, scoring, serving and checking drift on a flow log, which has few of the meter's columns."""

import numpy as np
import polars as pl
from exports import as_ipfix
from helpers import LOOSE, as_cic, floodwall, floodwall_json, read, set_params, simulated
from hypothesis import given
from hypothesis import strategies as st
from packets import traffic
from servers import serving, wait_for

from floodwall.learning.evasion.realizable import apply, change_from
from floodwall.learning.evasion.search import random_knobs, windows_of
from floodwall.monitoring.log import latest
from floodwall.records.columns import size
from floodwall.records.identities import possible, repair
from floodwall.sources.tables.reader import read_records


def as_nf(records):
    header = pl.when(pl.col("protocol") == 6).then(40).otherwise(28)
    return records.select(
        IPV4_SRC_ADDR="src_ip",
        IPV4_DST_ADDR="dst_ip",
        PROTOCOL="protocol",
        IN_PKTS="fwd_packets",
        IN_BYTES=pl.col("fwd_bytes") + header * pl.col("fwd_packets"),
        OUT_PKTS="bwd_packets",
        OUT_BYTES=pl.col("bwd_bytes") + header * pl.col("bwd_packets"),
        CLIENT_TCP_FLAGS=pl.when(pl.col("fwd_bytes") > 0).then(27).otherwise(2),
        FLOW_DURATION_MILLISECONDS=pl.col("duration") // 1000,
        Attack="label",
    )


@given(st.integers(0, 2**32))
def test_the_attacker_and_the_repair_keep_to_the_columns_that_there_are(tmp_path, seed):
    as_nf(simulated().head(300)).write_csv(tmp_path / "a.csv")
    rng, old = np.random.default_rng(seed), next(read_records(tmp_path / "a.csv")).columns
    new = apply(change_from(random_knobs(size(old), rng), old, windows_of(old, rng)), old)
    repaired = repair({name: rng.permutation(values) for name, values in old.items()})
    assert new.keys() == repaired.keys() == old.keys() and possible(new).all() and possible(repaired).all()
    for name, values in old.items():
        is_the_senders = name.startswith("fwd") or name in ("duration", "iat_mean")
        assert (new[name] != values).any() == is_the_senders, name
    assert (new["fwd_packets"] <= 3 * old["fwd_packets"]).all() and (new["fwd_bytes"] >= old["fwd_bytes"]).all()


def test_a_log_is_trained_on_scored_served_and_watched(workspace):
    for seed, name in ((1, "train.csv"), (9, "new.csv")):
        as_nf(simulated(3000, 1500, seed)).write_csv(workspace / name)
    (workspace / "edge.ipfix").write_bytes(as_ipfix(traffic((3000, 0, 1), seconds=1)))
    said = floodwall(workspace, "score", "edge.ipfix", expect=2).stderr
    assert "(ipfix) has no" in said and "which the champion needs" in said

    set_params(workspace, data={"source": "train.csv"}, gate=LOOSE, controls={"gan_seeds": 0}, serve={"workers": 1})
    floodwall(workspace, "run")
    metrics = read(workspace, "reports/metrics.json")
    assert (
        metrics["champion"]["version"] == metrics["winner"]["version"] and metrics["generator"]["possible_share"] == 1
    )
    assert metrics["champion"]["adaptive_recall"] > metrics["baseline"]["adaptive_recall"]

    as_cic(simulated()).write_csv(workspace / "cic.csv")
    assert '"IP Protocol"' in floodwall(workspace, "score", "cic.csv", expect=2).stderr
    assert "SYN flood" in floodwall(workspace, "detect", "edge.ipfix").stdout
    with serving(workspace, workspace / "serve.log") as client:
        for name in ("new.csv", "edge.ipfix"):
            scored = pl.read_csv(floodwall(workspace, "score", name).stdout.encode())["verdict"].to_list()
            assert client.post("/v1/score", content=(workspace / name).read_bytes()).json()["verdicts"] == scored
        records = pl.read_csv(workspace / "new.csv").head(50)
        answer = client.post("/v1/score", json={"records": records.to_dicts()}).json()
        assert (pl.Series(answer["verdicts"]) == "benign").eq(records["Attack"] == "benign").mean() > 0.8
        wait_for(lambda: latest(workspace / "traffic", 10_000).height >= 2000)
    assert floodwall_json(workspace, "drift")["distinct"] > 500
