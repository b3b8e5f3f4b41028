"""Scripting many conversations at once, packet by packet."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from floodwall.records.addresses import V4
from floodwall.records.flows import ACK, FIN, PSH, SYN
from floodwall.records.schema import ICMP, TCP, UDP, Array
from floodwall.sources.packets.packet import PACKET, in_time_order

EPOCH = 1_700_000_000  # simulated time 0
MSS, ECHO_REQUEST = 1448, 8
CLIENT, SERVER = True, False

# The first windows of common operating systems.
WINDOWS = (64240, 64240, 65535, 65535, 29200, 8192, 14600, 42340, 5840)


def one_of[T](rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def random_hosts(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(1 << 24, 224 << 24, count, dtype=np.uint64) | np.uint64(V4)


class Conversations:
    """Conversations between clients and servers. Arguments are one value for all, or one each."""

    def __init__(self, rng: np.random.Generator, starts: Array, clients: ArrayLike, servers: ArrayLike) -> None:
        self.rng, self.count = rng, len(starts)
        self.clients, self.servers = self._each(clients, np.uint64), self._each(servers, np.uint64)
        self.client_port: ArrayLike = rng.integers(1024, 65536, self.count)
        self.server_port: ArrayLike = 443
        self.protocol, self.icmp_type = TCP, ECHO_REQUEST
        self.window: ArrayLike = rng.choice(WINDOWS, self.count)
        self.rtt = self.spread(0.03, 0.8)
        self._clock = starts.astype(np.float64)
        self._sent: list[Array] = []

    def _each(self, value: ArrayLike, dtype: type | None = None) -> Array:
        return np.broadcast_to(np.asarray(value, dtype), self.count)

    def spread(self, median: ArrayLike, sigma: float) -> Array:
        return self._each(median) * self.rng.lognormal(0, sigma, self.count)

    def between(self, low: int, high: int) -> Array:
        return self.rng.integers(low, high + 1, self.count)

    def chance(self, probability: float) -> Array:
        return self.rng.random(self.count) < probability

    def send(
        self,
        client: bool,
        length: ArrayLike = 0,
        after: ArrayLike = 0.0001,
        flags: int = ACK,
        times: ArrayLike = 1,
        vary: ArrayLike = 0,
        jitter: float = 0.1,
    ) -> None:
        """Send `times` packets, each about `after` seconds past the last and up to `vary` bytes longer."""
        times = self._each(times, np.int64)
        who = np.repeat(np.arange(self.count), times)
        gaps = self._each(after)[who] * self.rng.lognormal(0, jitter, len(who))
        spent = np.bincount(who, gaps, self.count)
        clock = self._clock[who] + np.cumsum(gaps) - (np.cumsum(spent) - spent)[who]
        self._clock = self._clock + spent

        packets = np.zeros(len(who), PACKET)
        packets["time"] = np.round(clock * 1e6).astype(np.int64) + EPOCH * 1_000_000
        near, far = ("src", "dst") if client else ("dst", "src")
        packets[f"{near}_lo"], packets[f"{near}_port"] = self.clients[who], self._each(self.client_port)[who]
        packets[f"{far}_lo"], packets[f"{far}_port"] = self.servers[who], self._each(self.server_port)[who]
        packets["protocol"] = self.protocol
        payload = self._each(length)[who] + self.rng.integers(0, self._each(vary)[who] + 1)
        packets["length"] = np.minimum(payload, MSS if self.protocol == TCP else 1472)
        packets["size"] = packets["length"] + (52 if self.protocol == TCP else 28)
        if self.protocol not in (TCP, UDP):  # as the capture reader leaves them
            packets["length"] = packets["src_port"] = packets["dst_port"] = 0
        if self.protocol == ICMP:
            packets["flags"] = self.icmp_type if client else 0
        if self.protocol == TCP:
            packets["flags"] = flags
            packets["window"] = self._each(self.window)[who] if client and flags & SYN else 502
        self._sent.append(packets)

    def udp(self, server_port: ArrayLike) -> None:
        self.protocol, self.server_port = UDP, server_port

    def handshake(self) -> None:
        self.send(CLIENT, flags=SYN, after=0)
        self.send(SERVER, flags=SYN | ACK)
        self.send(CLIENT, after=self.rtt)

    def fetch(self, request: ArrayLike, reply: ArrayLike, after: ArrayLike = 0.001, times: ArrayLike = 1) -> None:
        """A request and a reply of this many bytes, where `times` is 1."""
        full, rest = np.divmod(self._each(reply, np.int64), MSS)
        self.send(CLIENT, request, after, PSH | ACK, times)
        self.send(SERVER, rest, self.spread(0.005, 1), PSH | ACK, times)
        self.send(SERVER, MSS, 0.0002, times=full * times)
        self.send(CLIENT, after=self.rtt / (full // 4 + 1), times=(full // 4 + 1) * times)

    def close(self, after: ArrayLike, times: ArrayLike = 1) -> None:
        self.send(CLIENT, after=after, flags=FIN | ACK, times=times)
        self.send(SERVER, flags=FIN | ACK, times=times)
        self.send(CLIENT, after=self.rtt, times=times)

    def packets(self) -> Array:
        return in_time_order(*self._sent)
