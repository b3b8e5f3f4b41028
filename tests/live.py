"""A real daemon, real tools, and traffic that has the present time. Only export datagrams are ever sent."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import psutil
import pytest
from exports import sflow, sflow_sample
from helpers import BIN, set_params
from pcaps import frames, pcap
from servers import free_port, wait_for

from floodwall.simulation import legitimate
from floodwall.simulation.attacks import Attack, launch
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.scenarios import between
from floodwall.simulation.scene import HOST, Scene
from floodwall.sources.packets.packet import in_time_order

VICTIM, NEIGHBOUR = "203.0.113.10", "203.0.113.11"
OWN = {"own_networks": ["203.0.113.0/24"], "hold_seconds": 2, "min_ban_seconds": 0}
SYNS, REFLECTION = Attack("SYN flood", 2000), Attack("DNS reflection", 1500, senders=3000, size=1200)
PCAP_HEADER_BYTES = 24


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def watched_workspace(folder, hook_body="", **sections):
    """With a hook that adds each call to the file `calls`."""
    (folder / "dvc.yaml").touch()
    (folder / "params.yaml").write_text("detectors: {boosted: {}}\n")
    (folder / "hook").write_text(f'#!/bin/sh\n{hook_body}\necho "$1 $4" >> calls\n')
    (folder / "hook").chmod(0o700)
    set_params(folder, **sections | {"detect": OWN | {"hook": ["./hook"]} | sections.get("detect", {})})
    return folder


def calls(folder):
    return (folder / "calls").read_text().splitlines() if (folder / "calls").exists() else []


def stretch(attacks, seconds, end, seed):
    """Visitors and these attacks, each at the victim or given as (attack, the hosts after it)."""
    rng = np.random.default_rng(seed)
    (scene := Scene(rng, seconds)).visit(legitimate.api_call, 20, -1)
    for attack, number in (one if isinstance(one, tuple) else (one, 0) for one in attacks):
        scene.host = HOST + number
        launch(scene, Attack(**vars(attack) | {"seconds": seconds}), 0)
    packets = in_time_order(between([*scene.ordinary, *scene.attack], 0, seconds))
    packets["window"] = 512  # the same tool in every stretch
    packets["time"] += round((end - seconds - EPOCH) * 1e6)
    return packets


class Traffic:
    """Calls `send` with each stretch as it ends. A test changes `attacks`, `is_silent` and `clock_error` as it goes."""

    def __init__(self, send, attacks=(), seconds=0.25):
        self.attacks, self.is_silent, self.clock_error = list(attacks), False, 0
        self._send, self._seconds, self._stop = send, seconds, threading.Event()
        self._thread = threading.Thread(target=self._play)

    def _play(self):
        end = time.time()
        with suppress(BrokenPipeError, ValueError):
            for seed in range(round(900 / self._seconds)):
                if self._stop.wait((end := end + self._seconds) - time.time()):
                    return
                if not self.is_silent:
                    self._send(stretch(self.attacks, self._seconds, end + self.clock_error, seed))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()


def into_pipe(process, change=lambda packets: packets):
    def send(packets):
        process.stdin.write(pcap(change(packets))[PCAP_HEADER_BYTES:])
        process.stdin.flush()

    process.stdin.write(pcap(stretch([], 1, 0, 0)[:0]))
    return send


def exporting(port, source="127.0.0.1"):
    sender = socket.socket(type=socket.SOCK_DGRAM)
    sender.bind((source, 0))
    return lambda datagram: sender.sendto(datagram, ("127.0.0.1", port))


def as_samples(port, agent, rate=8):
    def send(packets):
        sampled = [sflow_sample(frame, size, rate) for _, frame, size in frames(packets[::rate], "ethernet")]
        for first in range(0, len(sampled) + 1, 10):
            to_daemon(sflow(*sampled[first : first + 10], agent=agent))

    to_daemon = exporting(port)
    return send


@contextmanager
def watching(folder, *arguments, command=(BIN / "floodwall",), **options):
    """Yields a client of its console, which also has its `process` and its `events`."""
    port, log, out = free_port(), folder / "watch.log", folder / "events"
    with log.open("ab") as errors, out.open("ab") as events:
        options = {"stdin": subprocess.PIPE, "stdout": events, "stderr": errors} | options
        process = psutil.Popen([*command, "watch", "--json", "--port", str(port), *arguments], cwd=folder, **options)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client:
            wait_for(lambda: process.poll() is not None or client.get("/readyz").is_success, 200)
            client.process = process
            client.events = lambda *kinds: [
                event for event in map(json.loads, out.read_text().splitlines()) if event["event"] in kinds
            ]
            yield client
        if process.poll() is None:
            process.terminate()
            assert process.wait(10) == 0
        assert "Traceback" not in log.read_text()
    except BaseException:
        print(log.read_text()[-5000:], out.read_text()[-2000:])
        raise
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def metric(client, name):
    return next(
        (float(line.split()[-1]) for line in client.get("/metrics").text.splitlines() if line.startswith(name)), None
    )


_SPEAKER = """
[global.config]
as = {number}
router-id = "192.0.2.{host}"
port = {port}
local-address-list = ["127.0.0.{host}"]
[[neighbors]]
config = {{neighbor-address = "127.0.0.{other}", peer-as = {number}}}
transport.config = {{remote-port = {port}, local-address = "127.0.0.{host}", passive-mode = {is_passive}}}
timers.config.connect-retry = 1
afi-safis = [{families}]
"""


@contextmanager
def bgp_session(folder):
    """Two real speakers on loopback. Yields the `gobgp` command of ours, and a way to list what the router has got."""
    port, commands, speakers = free_port(), [], []
    families = ", ".join(
        f'{{config.afi-safi-name = "ipv{v}-{kind}"}}' for v in (4, 6) for kind in ("unicast", "flowspec")
    )
    try:
        for host, other in ((2, 1), (1, 2)):
            text = _SPEAKER.format(
                number=64512, host=host, other=other, port=port, families=families, is_passive=str(host == 2).lower()
            )
            (config := folder / f"speaker{host}.toml").write_text(text)
            options = ["-f", config, "--api-hosts", f"127.0.0.1:{(api := free_port())}", "--pprof-disable"]
            speakers.append(subprocess.Popen([tool("gobgpd"), *options], stdout=subprocess.DEVNULL))
            commands.append([tool("gobgp"), "-u", "127.0.0.1", "-p", str(api)])

        def asked(*words):
            return subprocess.run([*commands[0], *words], capture_output=True, text=True).stdout

        wait_for(lambda: "Establ" in asked("neighbor"), pause=0.3)
        yield commands[1], lambda family: asked("global", "rib", "-a", family).splitlines()[1:]
    finally:
        for speaker in speakers:
            speaker.kill()
            speaker.wait()
