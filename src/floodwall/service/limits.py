"""How large a request may be."""

from dataclasses import dataclass

from floodwall.support.errors import TooLargeError


@dataclass(frozen=True)
class Limits:
    megabytes: int
    rows: int

    def check_bytes(self, size: int) -> None:
        if size > self.megabytes << 20:
            raise TooLargeError(f"The body is over {self.megabytes:,} MB, as sent or unpacked. Split it.")

    def check_rows(self, rows: int) -> None:
        if rows > self.rows:
            raise TooLargeError(f"The request has over {self.rows:,} records. Split it.")
