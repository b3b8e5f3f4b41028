"""A network that is split over several daemons, as in docs/scale.md."""

import re
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
from exports import as_goflow2, as_sflow
from helpers import floodwall, floodwall_json
from live import REFLECTION, SYNS, Traffic, metric, stretch, tool, watched_workspace, watching
from servers import free_port, wait_for

from floodwall.simulation.attacks import Attack
from floodwall.sources.packets.packet import in_time_order

# The second part is so far from the first that a pattern can tell them apart.
ATTACKS = [SYNS, (REFLECTION, 1), (SYNS, -200), (Attack("ping flood", 900), -150)]
WHOLE, LOWER, UPPER = "203.0.112.0/23", "203.0.112.0/24", "203.0.113.0/24"


def pattern(network, ends="(src|dst)"):
    return f'"{ends}_addr":"{re.escape(network.removesuffix("0/24"))}'


def grep(lines, wanted):
    return subprocess.run(["grep", "-E", wanted], input=lines, capture_output=True, check=True).stdout


@pytest.fixture
def workspace_for(tmp_path_factory):
    return lambda network: watched_workspace(tmp_path_factory.mktemp("daemon"), detect={"own_networks": [network]})


def raised(folder, content):
    floodwall(folder, "watch", "-", input=content.decode("latin-1"), encoding="latin-1")
    return {(one["victim"], *one["vectors"], one["packets"]) for one in floodwall_json(folder, "incidents")}


@pytest.mark.parametrize("form", [as_sflow, as_goflow2])
def test_two_daemons_on_the_halves_raise_what_one_does_on_the_whole(workspace_for, form):
    everything = form(stretch(ATTACKS, 3, 1e9, 0), 4)
    lower, upper = (
        raised(workspace_for(half), grep(everything, pattern(half)) if form is as_goflow2 else everything)
        for half in (LOWER, UPPER)
    )
    assert (len(lower), len(upper)) == (2, 2) and lower | upper == raised(workspace_for(WHOLE), everything)


def test_a_resolver_looks_flooded_to_a_daemon_that_gets_only_what_goes_to_its_part(workspace_for):
    packets = stretch([Attack("DNS reflection", 4000, senders=3000, size=200)], 3, 1e9, 0)
    questions = (answers := packets[packets["src_port"] == 53]).copy()
    for one, other in (("src", "dst"), ("dst", "src")):
        questions[f"{one}_lo"], questions[f"{one}_port"] = answers[f"{other}_lo"], answers[f"{other}_port"]
    questions["time"] -= 20_000
    questions["length"], questions["size"] = 50, 78
    lines = as_goflow2(in_time_order(np.concatenate([packets, questions])), 4)
    assert not raised(workspace_for(UPPER), grep(lines, pattern(UPPER)))
    assert [one[1] for one in raised(workspace_for(UPPER), grep(lines, pattern(UPPER, "dst")))] == ["DNS reflection"]


def test_each_daemon_takes_its_part_from_kafka(workspace_for):
    def started(*command, **pipes):
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, **pipes))
        stack.callback(process.kill)
        return process

    def daemon_for(half):
        consumer = started(kcat, "-C", "-b", broker, "-t", "flows", "-o", "end", "-u", "-q")
        lines = started("grep", "--line-buffered", "-E", pattern(half), stdin=consumer.stdout).stdout
        return stack.enter_context(watching(workspace_for(half), "-", stdin=lines))

    def produce(packets):
        lines = as_goflow2(packets, 4)
        subprocess.run([kcat, "-P", "-b", broker, "-t", "flows", "-p", "0"], input=lines, check=True, timeout=30)

    with ExitStack() as stack:
        # librdkafka's own broker, which listens on loopback and takes the place of the one that is named.
        kcat, mock = tool("kcat"), ["-b", f"127.0.0.1:{free_port()}", "-X", "test.mock.num.brokers=1"]
        cluster = started(kcat, "-C", "-t", "flows", "-p", "1", *mock, stderr=subprocess.PIPE)
        broker = re.search(r"replaced with (127\.0\.0\.1:\d+)", cluster.stderr.readline().decode())[1]
        with Traffic(produce) as traffic:
            lower, upper = daemon_for(LOWER), daemon_for(UPPER)
            wait_for(lambda: metric(upper, "floodwall_input_total"), 30)
            traffic.attacks = ATTACKS
            wait_for(lambda: lower.events("start")[1:] and upper.events("start")[1:], 30)
        assert {event["victim"] for event in lower.events("start")} == {"203.0.112.66", "203.0.112.116"}
        assert {event["victim"] for event in upper.events("start")} == {"203.0.113.10", "203.0.113.11"}
