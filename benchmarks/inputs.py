"""Large inputs, made at run time."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.records.addresses import address_texts
from floodwall.records.flows import SYN
from floodwall.records.schema import COLUMNS, CORE, EXTRA, TCP, TIMES, Array
from floodwall.simulation import legitimate
from floodwall.simulation.conversations import CLIENT, EPOCH, random_hosts
from floodwall.simulation.scene import Scene
from floodwall.sources.packets.packet import in_time_order

BATCH = 250_000
CONVERSATIONS, FLOOD_RATE = 1400, 200_000  # a second

# A pcap record with Ethernet, IPv4 and TCP headers, and no payload kept. UDP reads its first 8 bytes of the last.
_FRAME = np.dtype(
    [
        *[("seconds", "<u4"), ("micros", "<u4"), ("kept", "<u4"), ("sent", "<u4"), ("", "V12"), ("kind", ">u2")],
        *[("version", ">u2"), ("size", ">u2"), ("", "V5"), ("protocol", "u1"), ("", "V2"), ("src", ">u4")],
        *[("dst", ">u4"), ("src_port", ">u2"), ("dst_port", ">u2"), ("udp_size", ">u2"), ("", "V6")],
        *[("offset", "u1"), ("flags", "u1"), ("window", ">u2"), ("", "V4")],
    ]
)


def varied(records: pl.DataFrame, rows: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    """Nearly all distinct: records that last at least 10 ms, each slowed by up to a half."""
    lasting = records.filter(pl.col("duration") >= 10_000).cast(dict.fromkeys(CORE, pl.Float64))
    for start in range(0, rows, BATCH):
        count = min(BATCH, rows - start)
        slowed = lasting[rng.integers(lasting.height, size=count)].with_columns(
            pl.col(TIMES) * (1 + rng.random(count) / 2)
        )
        yield slowed.with_columns(pl.col(name).round() for name in TIMES if not name.endswith(("mean", "std")))


def as_cicddos2019(records: pl.DataFrame, first: int, rng: np.random.Generator) -> pl.DataFrame:
    """The 88 columns of the raw files, with cells about as long as theirs. Those beyond the core are filler."""
    rows, number = records.height, pl.int_range(first, first + pl.len())
    source = address_texts(np.zeros(rows, np.uint64), random_hosts(rng, rows))
    filler = (pl.col("fwd_bytes") / (pl.col("duration") + 7), pl.col("fwd_len_max"), *[pl.lit(0.0), pl.lit(0)] * 2)
    moment = (number * 50 + EPOCH * 10**6).cast(pl.Datetime("us")).dt.strftime("%Y-%m-%d %H:%M:%S%.6f")
    cells: dict[str, pl.Expr | pl.Series] = {
        "Unnamed: 0": number,
        "Flow ID": source + "-192.168.50.1-53058-80-6",
        " Source IP": source,
        " Source Port": pl.Series(rng.integers(1024, 65536, rows)),
        " Destination IP": pl.lit("192.168.50.1"),
        " Destination Port": pl.lit(80),
        " Protocol": pl.when(pl.col("fwd_window") >= 0).then(6).otherwise(17),
        " Timestamp": moment,
        **{f" {COLUMNS[name].title}": pl.col(name).cast(pl.Float64) for name in CORE},
        **{f" {COLUMNS[name].title}": filler[at % len(filler)] for at, name in enumerate(EXTRA)},
        " Fwd Header Length.1": pl.lit(40),
        "SimillarHTTP": pl.lit(0),
        " Inbound": pl.lit(1),
        " Label": pl.col("family"),
    }
    return records.select(**cells)


def write_csv(path: Path, parts: Iterator[pl.DataFrame], seed: int = 0) -> Path:
    rng, rows = np.random.default_rng(seed), 0
    with path.open("wb") as file:
        for part in parts:
            as_cicddos2019(part, rows, rng).write_csv(file, include_header=not rows)
            rows += part.height
    return path


def traffic(flood: bool, packets: int, rng: np.random.Generator) -> Array:
    if flood:
        scene = Scene(rng, 1.5 * packets / FLOOD_RATE + 1)
        scene.flood(lambda talk: talk.send(CLIENT, flags=SYN, after=0), FLOOD_RATE, 0)
    else:
        scene = Scene(rng, packets / CONVERSATIONS / 10 + 3)
        for script, share in legitimate.MIX.items():
            scene.visit(script, CONVERSATIONS * share, 0, spread=True)
    made = in_time_order(*scene.ordinary, *scene.attack)[:packets]
    if len(made) < packets:
        raise ValueError(f"expected {packets} packets, simulated {len(made)}")
    return made


def write_pcap(path: Path, flood: bool, count: int) -> Path:
    """A spoofed SYN flood at one host, or ordinary conversations with a /24."""
    return write_packets(path, traffic(flood, count, np.random.default_rng(count)))


def write_packets(path: Path, packets: Array) -> Path:
    frames = np.zeros(len(packets), _FRAME)
    frames["seconds"], frames["micros"] = np.divmod(packets["time"], 10**6)
    frames["size"] = packets["length"] + np.where(packets["protocol"] == TCP, 40, 28)
    frames["kept"], frames["sent"] = 54, np.maximum(frames["size"] + 14, 60)
    frames["kind"], frames["version"], frames["offset"] = 0x0800, 0x4500, 0x50
    frames["src"], frames["dst"], frames["udp_size"] = packets["src_lo"], packets["dst_lo"], packets["length"] + 8
    for name in ("protocol", "src_port", "dst_port", "flags", "window"):
        frames[name] = packets[name]
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 54, 1))
        frames.tofile(file)
    return path
