"""What a body unpacks to, found out before it is parsed: a few kilobytes can stand for gigabytes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import read_metadata
from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TException, TType
from thrift.transport.TTransport import TFileObjectTransport

from floodwall.records.schema import column_named
from floodwall.service.bodies import NAME
from floodwall.service.limits import Limits
from floodwall.service.memory import Claim
from floodwall.sources.streams import head, unpacked
from floodwall.sources.tables.containers import ARROW, PARQUET, members, reporting_damage

STEP_BYTES = 1 << 18  # fits the processor's cache
LINE_ENDS_A_ROW = 8  # at most, on average: blank lines are no records, and take as long to read
ROW_BYTES = 64  # for a record's verdict, until its answer has been sent
# The readers work on a bounded part at a time. That takes up to this much for each byte and record, and in all.
WORK_A_BYTE, WORK_A_ROW, MAX_WORK_BYTES = 100, 1000, 400 << 20

_ARROW_CODECS = (0xFD2FB528, 0x184D2204)  # how Zstandard and LZ4 frames begin
_UNPACKED_SIZE, _STORED_SIZE = 2, 3  # fields of a Parquet page's header


def _arrow_bytes(content: bytes) -> int:
    """Arrow puts each compressed buffer on an 8-byte boundary, right after its unpacked length."""
    words = np.frombuffer(content, "<u8", len(content) // 8)
    starts = words.view("<u4")[2::2]
    lengths = words[:-1][(starts == _ARROW_CODECS[0]) | (starts == _ARROW_CODECS[1])]
    return int(lengths[lengths < 2**44].sum())  # anything larger is a chance match, or fails to allocate


class _HeaderProtocol(TCompactProtocol):
    def readString(self) -> bytes:
        """A page's statistics are binary, and skipping one would decode it."""
        return self.readBinary()


def _page_sizes(file: IO[bytes], chunk: Any) -> Iterator[int]:
    """Unpacked. The footer has their sum too, but it is the pages' own word that a reader acts on."""
    start = file.seek(min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset))
    protocol = _HeaderProtocol(TFileObjectTransport(file))
    while file.tell() < start + chunk.total_compressed_size:
        sizes = {}
        protocol.readStructBegin()
        while (field := protocol.readFieldBegin())[1] != TType.STOP:
            _, kind, number = field
            sizes[number] = abs(protocol.readI32()) if kind == TType.I32 else protocol.skip(kind)
            protocol.readFieldEnd()
        protocol.readStructEnd()
        file.seek(sizes[_STORED_SIZE], io.SEEK_CUR)
        yield sizes[_UNPACKED_SIZE]


def _parquet_extent(content: bytes) -> tuple[int, int]:
    """Its rows, and the unpacked bytes of the columns that may be read."""
    try:
        about = read_metadata(file := io.BytesIO(content))
        groups = [about.row_group(at) for at in range(about.num_row_groups)]
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        if sum(abs(chunk.total_compressed_size) for chunk in chunks) > len(content):
            raise ValueError("its columns overlap")
        size = 0
        for chunk in filter(lambda chunk: chunk.num_values and column_named(chunk.path_in_schema), chunks):
            pages = list(_page_sizes(file, chunk))
            # In this encoding each value may repeat the one before it, however long, at no cost.
            size += max(pages) * chunk.num_values if "DELTA_BYTE_ARRAY" in chunk.encodings else sum(pages)
    except (pa.ArrowException, TException, AssertionError, KeyError, TypeError, RecursionError) as error:
        raise ValueError("its Parquet layout cannot be read") from error
    return max(about.num_rows, sum(group.num_rows for group in groups)), size


@dataclass
class Extent:
    """Of one body. It grows as the body is measured, and claims memory as it does."""

    limits: Limits
    claim: Claim
    sent: int
    text: int = 0  # bytes that are parsed a part at a time
    unpacked: int = 0  # bytes that may be held besides the body
    rows: int = 0  # at most

    def _grow(self, text: int = 0, unpacked: int = 0, rows: int = 0) -> None:
        self.text, self.unpacked, self.rows = self.text + text, self.unpacked + unpacked, self.rows + rows
        self.limits.check_bytes(max(self.sent, self.unpacked))
        rows = min(self.rows, self.limits.rows)
        work = min(WORK_A_BYTE * self.text + WORK_A_ROW * rows, MAX_WORK_BYTES)
        self.claim.resize(self.sent + self.unpacked + work + ROW_BYTES * rows)

    def _parts(self, stream: IO[bytes], is_packed: bool) -> Iterator[bytes]:
        while part := stream.read(STEP_BYTES):
            self._grow(unpacked=len(part) * is_packed)  # an unpacker may keep all of it, as its window
            yield part

    def add_text(self, stream: IO[bytes], is_packed: bool, is_json: bool) -> None:
        if is_json and not is_packed:  # nothing in it needs counting
            self._grow(text=self.sent, rows=self.sent // 2 + 1)
            return
        line_ends = 0
        for part in self._parts(stream, is_packed):
            self._grow(text=len(part), rows=len(part) // 2 + 1)
            line_ends += 0 if is_json else part.count(b"\n") + part.count(b"\r")
            self.limits.check_rows(line_ends // LINE_ENDS_A_ROW)

    def add_columns(self, stream: IO[bytes], is_packed: bool) -> None:
        if is_packed:
            (whole := io.BytesIO()).writelines(self._parts(stream, is_packed))
            stream = whole
        content = stream.getvalue()  # type: ignore[attr-defined]
        if content.startswith(PARQUET):
            rows, size = _parquet_extent(content)
            self.limits.check_rows(rows)
        else:
            size = _arrow_bytes(content)
            rows = (len(content) + size) // 20  # a byte for each column
        self._grow(unpacked=size, rows=rows)


def claim_for(body: bytes, is_json: bool, limits: Limits, claim: Claim) -> None:
    """Claim all that reading and scoring `body` can take, or refuse it."""
    extent, sent = Extent(limits, claim, len(body)), io.BytesIO(body)
    with reporting_damage(NAME):
        for stream, _ in members(unpacked(sent), NAME):
            if head(stream).startswith((PARQUET, *ARROW)):
                extent.add_columns(stream, stream is not sent)
            else:
                extent.add_text(stream, stream is not sent, is_json)
