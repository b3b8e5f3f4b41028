import numpy as np
import pytest
from helpers import packet
from hypothesis import given
from hypothesis import strategies as st

from floodwall.records.flows import ACK, FIN, RST
from floodwall.records.identities import possible
from floodwall.records.schema import UDP
from floodwall.sources.packets.converting import core_of, records_of
from floodwall.sources.packets.meter import Meter

CLIENT, SERVER = "10.0.0.1:1000", "10.0.0.2:80"


def flows_of(*packets, meter=None):
    return np.concatenate(list((meter or Meter(64)).run([np.concatenate(packets)])))


@given(st.lists(st.tuples(st.integers(1000, 10**6), st.booleans(), st.integers(0, 1472)), min_size=1, max_size=12))
def test_statistics_equal_those_of_the_packets(script):
    gaps, forward, lengths = (np.array(values) for values in zip(*script, strict=True))
    times, forward[0] = np.cumsum(gaps), True
    ends = [(CLIENT, SERVER) if way else (SERVER, CLIENT) for way in forward]
    core = core_of(flows_of(*(packet(t, *e, n, protocol=UDP) for t, e, n in zip(times, ends, lengths, strict=True))))

    samples = {"": np.diff(times)}
    expected = {"duration": times[-1] - times[0], "fwd_window": -1}
    for side, mine in (("fwd", forward), ("bwd", ~forward)):
        samples |= {f"{side}_len": lengths[mine], f"{side}_": np.diff(times[mine])}
        expected |= {f"{side}_packets": mine.sum(), f"{side}_bytes": lengths[mine].sum()}
    for prefix, values in samples.items():
        prefix += "_" if prefix.endswith("len") else "iat_"
        expected[f"{prefix}std"] = np.std(values, ddof=1) if len(values) > 1 else 0
        for stat, of in (("min", np.min), ("max", np.max), ("mean", np.mean), ("total", np.sum)):
            expected[prefix + stat] = of(values) if len(values) else 0
    for name, value in core.items():
        floored = 0 if "iat" in name and expected[name] < 1000 else expected[name]
        assert value[0] == pytest.approx(floored, rel=1e-5, abs=1e-3), name
    assert possible(core).all()


def test_a_fin_ends_a_flow_unless_it_opens_it_and_a_reset_does_not():
    flows = flows_of(
        packet(0),
        packet(1, flags=RST),
        packet(2, flags=FIN | ACK),
        packet(3, SERVER, CLIENT, flags=FIN | ACK),
        packet(4),
    )
    assert flows["packets"].tolist() == [[3, 0], [1, 1]]
    assert records_of(flows)["src_ip"].to_list() == ["10.0.0.1", "10.0.0.2"]


def test_after_the_time_out_the_flow_keeps_its_orientation():
    flows = flows_of(packet(0), packet(120_000_000), packet(120_000_001, SERVER, CLIENT), packet(120_000_002))
    assert flows["packets"].tolist() == [[2, 0], [2, 0]]
    assert flows["src_port"].tolist() == [1000, 1000]


def test_a_full_table_lets_the_oldest_flows_go_and_loses_no_packet():
    flood = np.repeat(packet(0), 200_000)
    flood["src_lo"] += np.arange(len(flood), dtype=np.uint64)
    meter = Meter(1000)
    flows = flows_of(flood, meter=meter)
    np.testing.assert_array_equal(flows["src_lo"], flood["src_lo"])
    assert meter.evicted == len(flood) - 1000


def test_ipv6_addresses_come_back_as_text():
    flows = flows_of(packet(0, "2001:db8::1:5", "2001:db8::2:6"), packet(1))
    assert records_of(flows)["dst_ip"].to_list() == ["2001:db8::2", "10.0.0.2"]
