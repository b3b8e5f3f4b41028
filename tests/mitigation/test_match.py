import numpy as np
from helpers import packet

from floodwall.mitigation.match import Match
from floodwall.mitigation.tcpdump import as_filter
from floodwall.records.addresses import Target, address_bits
from floodwall.records.flows import SYN
from floodwall.records.vectors import Kind, Vector, vector_codes
from floodwall.sources.packets.converting import flows_of
from floodwall.sources.packets.meter import Meter


def syns(window, port=80):
    sent = [packet(at, f"10.1.{at}.1:1000", f"10.0.0.2:{port}", flags=SYN, window=window) for at in range(100)]
    return flows_of(*Meter(128).run([np.concatenate(sent)]))


def test_a_match_takes_its_flood_and_widens_to_a_second_tool():
    first, second = (Match.of(Vector(Kind.HALF_OPEN), syns(window)) for window in (512, 1024))

    def taken(match):
        floods = (syns(512), syns(1024), syns(64240), syns(512, port=443))
        return [match.matches(flows, vector_codes(flows)).mean() for flows in floods]

    assert taken(first) == [1, 0, 0, 0] and taken(first.widened(second)) == [1, 1, 0, 0]
    assert as_filter(first, Target(*address_bits("10.0.0.2"), False)) == (
        "dst host 10.0.0.2 and tcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn and dst port 80 and tcp[14:2] = 512"
    )
