import numpy as np
import polars as pl
import pytest
from exports import as_ipfix, as_sflow
from packets import attacked

from floodwall.detection.exporters import ExporterSettings
from floodwall.detection.flow_context import context_of_flows
from floodwall.learning.context.scenes import records_of_packets
from floodwall.records.schema import CONTEXT
from floodwall.simulation.attacks import Attack

FLOODED = attacked((Attack("SYN flood", RATE := 4000, 0, seconds=3), 2), seconds=5)


def test_a_floods_records_carry_its_rate_from_the_first_and_the_visits_do_not():
    records = records_of_packets(FLOODED)
    flood, visits = records.filter(pl.col("bwd_packets") < 2, fwd_packets=1), records.filter(pl.col("fwd_packets") > 2)
    for name in ("context_packets", "context_flows"):
        assert flood[name].quantile(0.01) == pytest.approx(RATE, rel=0.2) == flood[name].max()
    assert visits.height > 30 and visits["context_flows"].max() < 100
    assert visits["context_all_packets"].max() > 0.8 * RATE


def test_context_does_not_depend_on_the_date():
    later = FLOODED.copy()
    later["time"] += 86_400_000_000
    assert records_of_packets(later).select(CONTEXT).equals(records_of_packets(FLOODED).select(CONTEXT))


@pytest.mark.parametrize(("export", "rate"), [(as_ipfix, 1), (as_ipfix, 10), (as_sflow, 16)])
def test_exports_give_the_rate_of_the_packets(tmp_path, export, rate):
    (tmp_path / "edge").write_bytes(export(FLOODED, rate))
    context = context_of_flows([tmp_path / "edge"], ExporterSettings(), None)
    assert np.quantile(context["context_packets"], 0.75) == pytest.approx(RATE, rel=0.3)  # the rest are replies
    assert set(context["context_sampling"]) == {rate}
