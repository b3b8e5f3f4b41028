"""Real routers' exports, against their published totals."""

import re

import pytest

from floodwall.sources.tables.reader import read_batches
from floodwall.support.errors import InputError

# Where the published totals are of one kind of counter, or tshark stops early: records, packets and bytes.
BEYOND_TSHARK = {
    "akvorado-datalink": (1, 1, 114),  # sampled frames, of one packet each
    "akvorado-eompls": (10, 10, 14557),
    "akvorado-juniper-inline-monitoring": (1, 1, 118),
    "akvorado-srv6": (1, 1, 118),
    "akvorado-ipfixprobe-biflow": (4, 34 + 26, 24268 + 1674),  # and the reverse direction
    "telegraf-ipfix-example": (29, 457 + 613, 111492 + 465945),  # totals
    "yaf-basic-with-applabel": (2, 6 + 4, 304 + 292),
    "cisco-asa": (14, 0, 888),
    "cisco-asa-2": (19, 0, 1131 + 129231),
    "akvorado-data-before-template": (21, 66, 58329),  # data that was held
    "graylog-nprobe-netflow9-4": (15, 74, 33915),
    "pmacct-cisco-options-reassigned": (9, 19, 1197),  # its port changes
    "graylog-netflow9": (21, 23, 7302),  # a wrong count
    "h3c": (16, 6113, 8729687),
    "tcpdump-sflow-multiple-counter-30-pdus": (7, 12, 1953),  # NetFlow v5 on sFlow's port
    "cesnet-example": (3979, 56695, 49001404),  # in both of its forms
}


def flows_in(path):
    return [batch.table.flows for batch in read_batches(path)]


def test_each_file_gives_its_totals(data):
    described = {line.split("\t")[0]: line for line in (data / "sources.tsv").read_text().splitlines()}
    paths = [path for path in (data / "exports").rglob("*.*") if path.suffix != ".nfdump"]
    assert len(paths) > 90
    for path in paths:
        text, parts = described[str(path.relative_to(data))], flows_in(path)
        stated = re.search(
            r"(\d+) (?:flow )?records, (\d+) packets, (\d+) bytes|((\d+)) flow samples.*?(\d+) frame", text
        )
        wanted = BEYOND_TSHARK.get(path.stem) or tuple(map(int, filter(None, stated.groups())))
        assert (
            tuple(map(sum, zip(*((len(one), one.packets.sum(), one.size.sum()) for one in parts), strict=True)))
            == wanted
        ), path
    with pytest.raises(InputError, match="nfdump -r"):
        flows_in(data / "exports/nfdump/sample.nfdump")
