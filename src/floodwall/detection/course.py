"""How much of a flood came when."""

import msgspec

POINTS = 300  # at most; neighbours are then joined


class Course(msgspec.Struct):
    seconds: int = 1  # that each point covers, from the onset on
    packets: list[float] = []
    bytes: list[float] = []
    usual: float = 0  # packets a second that the victim received before, of every kind

    def add(self, since_onset: float, packets: float, size: float) -> None:
        while (at := int(max(since_onset, 0) // self.seconds)) >= POINTS:
            self.seconds *= 2
            self.packets, self.bytes = (
                [sum(counts[first : first + 2]) for first in range(0, len(counts), 2)]
                for counts in (self.packets, self.bytes)
            )
        for counts, count in ((self.packets, packets), (self.bytes, size)):
            counts += [0] * (at + 1 - len(counts))
            counts[at] += round(count)

    def copy(self) -> Course:
        return Course(self.seconds, self.packets[:], self.bytes[:], self.usual)
