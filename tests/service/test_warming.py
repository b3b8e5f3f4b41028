"""Once the daemon says that it is watching, Numba neither compiles a kernel nor loads one from its cache."""

import shutil
import sys
import time

import numpy as np
import polars as pl
import pytest
from exports import FLOW_FIELDS, as_goflow2, as_ipfix, as_sflow, captured, data_set, message, netflow5, template
from helpers import ROOT, as_cic, call, floodwall, promote
from live import REFLECTION, SYNS, VICTIM, Traffic, as_samples, exporting, metric, stretch, watched_workspace, watching
from pcaps import pcap, pcapng
from servers import free_port, wait_for

from floodwall.detection.capture_records import as_records, finished_with_context
from floodwall.detection.cutting import steps_over
from floodwall.detection.features import FEATURES
from floodwall.learning.incidents.model import fit_incident_model
from floodwall.runtime.bundle import VICTIM_MODEL
from floodwall.runtime.manifest import VictimModel
from floodwall.simulation.attacks import Attack
from floodwall.sources.packets.packet import in_time_order

# Numba takes this lock for each new signature, whether it then compiles or loads.
LATE = "Numba was called on late"
LISTENING = f"""
import traceback
from numba.core import event
from floodwall.cli import main
from floodwall.service.daemon import launching

class Listener(event.Listener):
    def on_start(self, _):
        if not hasattr(self, "has_told"):
            self.has_told = True
            launching.say("{LATE}:\\n" + "".join(traceback.format_stack(limit=12)))

    def on_end(self, _):
        pass

def warm_up(real=launching.warm_up, **options):
    real(**options)
    event.register("numba:compiler_lock", Listener())

launching.warm_up = warm_up
main()
"""
CARPET = Attack("reflection", 4000, size=468, host_bits=8)
OWN = {"own_networks": ["203.0.113.0/24", "2001:db8::/32"], "known_bad": ["11.0.0.0/8"], "never_drop": ["12.0.0.0/8"]}


def every_shape():
    """Numba's types also go by an array's layout, and NumPy may give an array of one item or none another type."""
    end = time.time()
    thin = stretch([Attack("UDP flood", 300, host_bits=8)], 2, end - 9, 0)  # a busy prefix, and no busy host
    lone = stretch([Attack("UDP flood", 2000, senders=1, same_flows=True)], 2, end - 5, 0)
    floods = stretch(
        [SYNS, REFLECTION, CARPET, (Attack("ping flood", 900), 1), Attack("request flood", 3000)], 2, end, 0
    )
    in_ipv6 = floods[floods["protocol"] != 1][::2]
    in_ipv6["src_hi"], in_ipv6["dst_hi"] = 0x3FFF << 48, 0x20010DB8 << 32
    return in_time_order(thin[thin["protocol"] == 17], lone[lone["protocol"] == 17], floods, in_ipv6)


def as_csv(packets):
    records = pl.concat(map(as_records, finished_with_context(steps_over(packets))))
    return as_cic(records.select(pl.exclude("^context_.*$"))).write_csv().encode()


def as_netflow(_):
    flood = [{8: 11 << 24 | at, 12: VICTIM, 7: at, 11: 443, 4: 6, 6: 2, 2: 50, 1: 2000} for at in range(1024, 1054)]
    nine = message(9, template(9, 256, FLOW_FIELDS), data_set(256, FLOW_FIELDS, *flood))
    return captured(*[nine, netflow5(*flood)] * 20)


INPUTS = {
    "pcap": pcap,
    "pcapng": pcapng,
    "sFlow": lambda packets: as_sflow(packets, 2),
    "NetFlow": as_netflow,
    "an IPFIX file": lambda packets: as_ipfix(packets[packets["dst_hi"] == 0]),
    "JSON lines": lambda packets: as_goflow2(packets, 2),
    "records": as_csv,
}


def piped(folder, content, script=LISTENING):
    (folder / "input").write_bytes(content)
    with (folder / "input").open("rb") as given:
        return call(watched_workspace(folder, detect=OWN), "python", "-c", script, "watch", "-", stdin=given)


@pytest.mark.parametrize("source", INPUTS)
def test_no_kernel_is_new_to_any_input_on_a_pipe(tmp_path, source):
    done = piped(tmp_path, INPUTS[source](every_shape()))
    assert LATE not in done.stderr, done.stderr
    assert "SYN flood" in done.stdout


def test_a_kernel_that_was_left_cold_would_be_noticed(tmp_path):
    forgetful = "from floodwall.service.daemon import warming; warming._decode = lambda: None\n" + LISTENING
    assert LATE in piped(tmp_path, as_netflow(None), forgetful).stderr


def test_nor_to_a_listener_that_gets_a_model_and_baselines_during_a_flood(tmp_path):
    folder, port = watched_workspace(tmp_path), free_port()
    shutil.copytree(ROOT / "tests/format2/registry", folder / "registry")
    (folder / "usual.pcap").write_bytes(pcap(stretch([], 3, 1e9, 0)))
    rows = pl.DataFrame(np.random.default_rng(0).exponential(1000, (500, len(FEATURES))), list(FEATURES))
    model = fit_incident_model(rows.with_columns(attack=pl.col("packets") > 1000), 0)
    graph = model.fitted.export().SerializeToString()
    with (
        watching(folder, "--listen", str(port), command=[sys.executable, "-c", LISTENING]) as daemon,
        Traffic(as_samples(port, "192.0.2.1"), [SYNS, CARPET]),
    ):
        wait_for(lambda: daemon.events("start"), 30)
        flow = {8: "11.0.0.1", 12: VICTIM, 4: 17, 2: 1, 1: 100}
        for datagram in (netflow5(flow), message(10, template(10, 256, FLOW_FIELDS), data_set(256, FLOW_FIELDS, flow))):
            exporting(port)(datagram)
        floodwall(folder, "learn", "usual.pcap")
        new = promote(folder, {VICTIM_MODEL: graph}, victim=VictimModel([*FEATURES]))
        wait_for(lambda: metric(daemon, f'floodwall_champion{{version="{new.version}"}}'), 60)
        time.sleep(1.5)
        assert "Its own model" in daemon.get("/").text
    assert LATE not in (log := (folder / "watch.log").read_text()), log
