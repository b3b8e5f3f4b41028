"""Refusing a request that would unpack to more than the service may hold, before it is unpacked."""

from dataclasses import dataclass
from typing import IO

import numpy as np

from floodwall.errors import InputError, TooLargeError
from floodwall.params import ServeParams
from floodwall.traffic.containers import ARROW, PARQUET

_ARROW_CODECS = (0xFD2FB528, 0x184D2204)  # how Zstandard and LZ4 frames begin


def _arrow_bytes(content: bytes) -> int:
    """Arrow puts each compressed buffer on an 8-byte boundary, right after its unpacked length."""
    words = np.frombuffer(content, "<u8", len(content) // 8)
    starts = words.view("<u4")[2::2]
    lengths = words[:-1][(starts == _ARROW_CODECS[0]) | (starts == _ARROW_CODECS[1])]
    return int(lengths[lengths < 2**44].sum())  # anything larger is a chance match, or fails to allocate


def _parquet_extent(stream: IO[bytes]) -> tuple[int, int]:
    import pyarrow as pa
    from pyarrow.parquet import read_metadata

    try:
        about = read_metadata(stream)
        groups = [about.row_group(at) for at in range(about.num_row_groups)]
    except (pa.ArrowException, OSError) as error:
        raise InputError("The request is damaged or cut off: its Parquet footer cannot be read.") from error
    return sum(group.num_rows for group in groups), sum(group.total_byte_size for group in groups)


@dataclass
class Allowance:
    """What one request has used of its limits."""

    limits: ServeParams
    size: int = 0
    rows: int = 0

    def check(self, size: int = 0, rows: int = 0) -> None:
        if size > self.limits.max_body_mb << 20:
            raise TooLargeError(f"The body is over {self.limits.max_body_mb:,} MB, as sent or unpacked. Split it.")
        if rows > self.limits.max_rows:
            raise TooLargeError(f"The request has over {self.limits.max_rows:,} records. Split it.")

    def count(self, rows: int) -> None:
        self.rows += rows
        self.check(rows=self.rows)

    def admit(self, stream: IO[bytes]) -> IO[bytes]:
        """Measure a stream, which may be unpacking as it is read, without holding it."""
        magic = stream.read(8)
        self.size += len(magic)
        while chunk := stream.read(1 << 22):
            self.size += len(chunk)
            self.check(self.size)
        stream.seek(0)
        if magic.startswith(PARQUET):
            rows, size = _parquet_extent(stream)
            self.check(size, self.rows + rows)
        elif magic.startswith(ARROW):
            self.check(_arrow_bytes(stream.read()))
        stream.seek(0)
        return stream
