"""Fixtures made in code, and ways to run Floodwall as a user does."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from ruamel.yaml import YAML

from floodwall.learning.datasets.labelled import Labelled
from floodwall.records.addresses import address_bits
from floodwall.records.schema import COLUMNS, CORE, TCP
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.simulation.demo import demo_records
from floodwall.sources.packets.packet import PACKET
from floodwall.workspace.folder import Workspace

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[1]

# Small and quick, with gates to match: a thousand rows cannot show a false-positive rate of 0.1%.
SHRUNKEN = {
    "simulate": {"conversations": 3000, "attacks": 1500},
    "generate": {"rows": 500, "steps": 200},
    "hybrid": {"max_base_rows": 3000, "mining_rounds": 1, "mining_queries": 10, "applications": 60},
    "context": {"scenarios": 0},
    "victim": {"scenarios": 0, "seconds": 24, "attacker_rounds": 0},
    "network": {"seconds": 2},
    "controls": {"gan_seeds": 1},
    "baseline": {"trees": 20},
    "threshold": {"target_fpr": 0.005},
    "evaluate": {"adaptive_queries": 20, "adaptive_rows": 200},
    "gate": {"recall": 0.97, "fpr": 0.02, "adv5_recall": 0.9, "adv9_recall": 0.85, "adaptive_recall": 0.7}
    | {"source_recall": 0.9, "source_fpr": 0.04, "family_recall": 0.7, "raw_recall": 0.7}
    | {"second_recall": 0, "unseen_fpr": 0.6}
    | {"floods_in_time": 0.6, "weakest_vector": 0, "false_incidents": 3, "scenarios": 1},
}
LOOSE = dict.fromkeys(("recall", "adv5_recall", "adv9_recall", "adaptive_recall", "family_recall", "raw_recall"), 0)
ONE_DETECTOR = {"boosted": {"trees": 60, "learning_rate": 0.3}}


def call(folder, *command, expect=0, **options):
    """Run an installed command without activating its environment."""
    words = [str(BIN / command[0]), *map(str, command[1:])]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, **options)
    assert expect is None or done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def pip(python, *arguments):
    """The one thing that may reach the network."""
    unguarded = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    call(ROOT, "pip", "--python", python, "install", "--quiet", *arguments, env=unguarded)


def floodwall(folder, *arguments, **options):
    return call(folder, "floodwall", *arguments, **options)


def floodwall_json(folder, *arguments):
    return json.loads(floodwall(folder, *arguments, "--json").stdout)


def set_params(workspace, detectors=None, **sections):
    yaml, path = YAML(), workspace / "params.yaml"
    params = yaml.load(path)
    for name, values in sections.items():
        if isinstance(values, dict):
            params.setdefault(name, {}).update(values)
        else:
            params[name] = values
    params["detectors"] = detectors or params["detectors"]
    yaml.dump(params, path)


def new_workspace(folder, *arguments, detectors=ONE_DETECTOR, command="floodwall"):
    call(folder.parent, command, "init", folder, *arguments)
    set_params(folder, detectors, **SHRUNKEN)
    return folder


def copy_workspace(source, target):
    return Path(shutil.copytree(source, target, symlinks=True))


def read(workspace, name):
    return json.loads((workspace / name).read_text())


def champion(workspace):
    return read(workspace, "registry/champion.json")["line"][-1]


@cache
def simulated(conversations=1500, attacks=800, seed=1):
    return demo_records(conversations, attacks, seed).drop("simulated")


def labelled(conversations=1500, attacks=800, seed=1):
    frame = simulated(conversations, attacks, seed).select(*CORE, family="label").unique(maintain_order=True)
    return Labelled(frame.with_columns(attack=pl.col("family") != "benign", source=pl.lit("lab"), weight=1.0, count=1))


def as_cic(records):
    """Under CICFlowMeter's own headings."""
    return records.with_columns(pl.col("time").dt.strftime("%Y-%m-%d %H:%M:%S%.6f")).rename(
        lambda name: COLUMNS[name].title
    )


def packet(time, source="10.0.0.1:1000", destination="10.0.0.2:80", length=0, flags=16, protocol=TCP, window=100):
    row = np.zeros(1, PACKET)
    for end, text in (("src", source), ("dst", destination)):
        address, _, port = text.rpartition(":")
        (row[f"{end}_hi"], row[f"{end}_lo"]), row[f"{end}_port"] = address_bits(address), int(port)
    row["time"], row["length"], row["size"] = time, length, length + 40
    row["flags"], row["protocol"], row["window"] = flags, protocol, window
    return row


def real_data():
    folder = os.environ.get("FLOODWALL_TEST_DATA")
    return Path(folder).resolve() if folder else None


def promote(workspace, graphs=(), **fields):
    """Make a variant of the champion the champion."""
    registry = Registry.of(Workspace(workspace))
    old = registry.champion()
    bundle = Bundle(old.manifest, old.graphs | dict(graphs)).changed(**fields)
    registry.store(bundle, registry.folder(old.version) / "reference.parquet")
    registry.promote(bundle.version)
    return bundle


def stages_run(done):
    return [name for name in re.findall(r"Running stage '(.+)'", done.stdout + done.stderr) if name != "survey"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def git(workspace, *arguments):
    return call(workspace, shutil.which("git"), *arguments)


def under_git(workspace):
    """As the manual says: `git init`, `floodwall init .`, and a commit."""
    git(workspace, "init")
    for key, value in (("user.name", "test"), ("user.email", "test@example.invalid")):
        git(workspace, "config", key, value)
    floodwall(workspace, "init", ".")
    git(workspace, "add", "--all")
    git(workspace, "commit", "--message", "Train")
