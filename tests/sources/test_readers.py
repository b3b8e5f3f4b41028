"""`meter`, `detect` and `learn` on a real Dask scheduler, with two worker processes, beside their local results."""

import gzip
import os
import re
import shutil
import sys
import time
from functools import partial

import numpy as np
import polars as pl
import pytest
from exports import FLOW_FIELDS, NOW, as_ipfix, captured, data_set, message, template
from helpers import as_cic, call, floodwall, new_workspace, set_params, simulated
from packets import traffic
from pcaps import pcap, pcapng
from servers import cluster, wait_for

from floodwall.support import cluster as spreading
from floodwall.support.errors import InputError, RunError
from floodwall.support.portions import PORTION_BYTES
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace

NO_SCHEDULER = "tcp://127.0.0.1:1"


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    """A client of workers that note each file that they open in order to stream it."""

    def listen(dask_worker):
        def note(event, arguments):
            frame = sys._getframe() if event == "open" else None
            while frame and frame.f_code.co_name != "portion_after":
                frame = frame.f_back
            if frame:
                dask_worker.streamed.add(str(arguments[0]))

        dask_worker.streamed = set()
        sys.addaudithook(note)

    with cluster(tmp_path_factory.mktemp("cluster")) as (client, _):
        client.run(listen)
        yield client


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "untrained")


@pytest.fixture
def archive(workspace):
    (folder := workspace / "archive").mkdir()
    return folder


@pytest.fixture
def on_both(watcher, workspace, archive):
    """Runs a command on the archive here and on the workers, holds them equal, and gives what it printed."""

    def outcome(scheduler, command, options, expect):
        set_params(workspace, dask={"scheduler": scheduler})
        (written := workspace / "out.csv").unlink(missing_ok=True)
        shutil.rmtree((learnt := Workspace(workspace).baselines).parent, ignore_errors=True)
        done = floodwall(workspace, command, "archive", *options, expect=expect)
        assert ("Running on 2 Dask workers" in done.stderr) == bool(scheduler)
        said = [line for line in done.stderr.splitlines() if not re.match(r"Running on|\w+ing: \d+\w+ \[|\s*$", line)]
        baselines = {name: one.tobytes() for name, one in np.load(learnt).items()} if learnt.exists() else None
        return done.stdout, said, written.exists() and written.read_bytes(), baselines

    def run(command, *options, expect=0):
        local = outcome(None, command, options, expect)
        watcher.run(lambda dask_worker: dask_worker.streamed.clear())
        assert outcome(watcher.scheduler.address, command, options, expect) == local
        files = set(map(str, archive.iterdir()))
        streamed = [files & set(its) for its in watcher.run(lambda dask_worker: list(dask_worker.streamed)).values()]
        assert all(streamed) and set.union(*streamed) == files
        return local[0] + "\n".join(local[1])

    return run


def thirds():
    """A flood runs through all of them."""
    return np.array_split(traffic((6000, 1, 5), seconds=6), 3)


def test_flows_and_a_flood_go_on_across_rotated_captures(on_both, archive):
    first, second, third = thirds()
    (archive / "edge.pcap9").write_bytes(gzip.compress(pcap(first, "two VLAN tags"), 1))
    (archive / "edge.pcap10").write_bytes(pcapng(second, "two VLAN tags"))
    (archive / "edge.pcap11").write_bytes(pcap(third)[:-5])
    assert "archive/edge.pcap11: the file is cut off" in on_both("meter", "-o", "out.csv")
    found = on_both("detect", "--json", "--records", "out.csv")
    assert "1 incident" in found and "or (vlan and" in found.splitlines()[0]  # as in the file where it began
    assert "Learned" in on_both("learn")

    (archive / "edge.pcap10").write_bytes(pcap(second) + b"\xff" * 999)
    assert "archive/edge.pcap10 is damaged after" in on_both("detect", expect=2)


def test_a_template_serves_the_files_after_its_own(on_both, archive):
    flow = {12: "198.51.100.7", 7: 1234, 11: 80, 4: 6, 6: 2, 2: 1, 1: 40, 34: 1000}
    for number in range(3):
        times = dict.fromkeys((152, 153), NOW * 1000 + number * 500)
        flows = [flow | times | {8: 0x0B000000 + 7919 * (number * 200 + at)} for at in range(200)]
        sets = [template(9, 256, FLOW_FIELDS)] * (number == 0) + [data_set(256, FLOW_FIELDS, *flows)]
        unreadable = message(9, data_set(300, FLOW_FIELDS, flow))
        (archive / f"{number}.pcap.gz").write_bytes(gzip.compress(captured(message(9, *sets), unreadable)))
    told = on_both("meter", "-o", "out.csv")
    assert "Wrote 600 records" in told and "3 data sets whose template never came" in told
    assert "SYN flood" in on_both("detect")


def test_logs_and_their_faults(on_both, archive, workspace):
    for number, packets in enumerate(thirds()):
        (archive / f"{number}.ipfix").write_bytes(as_ipfix(packets))
    floodwall(workspace, "meter", archive / "1.ipfix", "-o", log := workspace / "log.csv")
    (archive / "1.ipfix").unlink()
    (archive / "1.csv.gz").write_bytes(whole := gzip.compress(log.read_bytes() + b"half,a row\n", 1))
    (archive / "2.ipfix").write_bytes((archive / "2.ipfix").read_bytes()[:-9])
    assert "archive/2.ipfix: left out 1 message at the cut-off end" in on_both("meter", "-o", "out.csv")
    found = on_both("detect", "--records", "out.csv")
    assert "1 rows are broken" in found and "1 incident, in the part that could be read" in found

    for damaged in (whole[:-999], whole[:20]):
        (archive / "1.csv.gz").write_bytes(damaged)
        assert "error: archive/1.csv.gz is damaged" in on_both("meter", "-o", "out.csv", expect=2)


def test_each_record_file_has_its_own_order_of_dates(on_both, archive):
    records = as_cic(simulated())
    for name, day in (("a.csv", "01/02/2024"), ("b.csv", "02/13/2024")):
        records.with_columns(Timestamp=day + pl.col("Timestamp").str.slice(10, 9)).write_csv(archive / name)
    assert "archive/a.csv: dates are read day first" in on_both("meter", "-o", "out.csv")
    on_both("detect", "--json")


def test_local_input_does_not_load_dask_or_ask_the_scheduler(workspace, archive):
    for number, packets in enumerate(thirds()):
        (archive / f"{number}.pcap").write_bytes(pcap(packets[:500]))
    done = call(workspace, "python", "-X", "importtime", "-m", "floodwall", "meter", "archive", "-o", "out.csv")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in loaded and not {"dask", "distributed"} & loaded

    set_params(workspace, dask={"scheduler": NO_SCHEDULER})
    with (archive / "1.pcap").open("rb") as pipe:
        assert "1,000 packets" in floodwall(workspace, "meter", "archive/0.pcap", "-", stdin=pipe).stderr
    assert "no scheduler answers" in floodwall(workspace, "meter", "archive", expect=2).stderr


def test_a_long_stream_is_held_back_and_outlives_its_worker(tmp_path, capsys, monkeypatch):
    def long(log, count):
        for number in range(count):
            say(f"before {number}")
            with log.open("a") as file:
                print(number, file=file)
            yield number, os.getpid(), bytes(PORTION_BYTES)
        raise InputError("the end is damaged")

    monkeypatch.setattr(spreading, "POLL_SECONDS", 0.2)
    monkeypatch.setattr(spreading, "PORTIONS_AHEAD", 2)
    monkeypatch.setattr(spreading, "IDLE_SECONDS", 1)
    with cluster(tmp_path) as (client, workers), spreading.connected(client.scheduler.address) as dask:
        by_pid = {worker.pid: worker for worker in workers.values()}
        (stream,) = dask.streams([partial(long, log := tmp_path / "made", 6)])
        number, reader, _ = next(items := iter(stream))
        wait_for(lambda: len(log.read_text().split()) == 3)
        time.sleep(0.5)
        assert number == 0 and log.read_text().split() == ["0", "1", "2"]

        by_pid.pop(reader).kill()
        assert [next(items)[:2] for _ in range(5)] == [(number, *by_pid) for number in range(1, 6)]
        with pytest.raises(InputError, match="the end is damaged"):
            next(items)
        assert re.findall(r"before (\d)", capsys.readouterr().err) == list("012345")

        unseen, orphaned = dask.streams([partial(open, tmp_path / "absent"), partial(long, log, 6)])
        with pytest.raises(RunError, match=r"cannot see .*absent"):
            list(unseen)
        by_pid.popitem()[1].kill()
        with pytest.raises(RunError, match="has had no worker"):
            list(orphaned)
