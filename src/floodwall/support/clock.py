"""The time for live work, which goes on evenly when the system's clock is set."""

import time
from datetime import UTC, datetime

OLDEST, NEWEST = 180, 600  # seconds before and after now, between which traffic is live

_START = time.time() - time.monotonic()


def steady() -> float:
    """Seconds since the epoch, by the system's clock as it stood when this process began."""
    return _START + time.monotonic()


def stepped() -> float:
    """The seconds by which the system's clock has been set since then."""
    return step if abs(step := time.time() - steady()) > 1 else 0


def is_recent(seconds: float) -> bool:
    return -NEWEST <= steady() - seconds <= OLDEST


def moment(when: datetime | float) -> str:
    """As pages show it. A number is seconds since the epoch."""
    return f"{when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC):%Y-%m-%d %H:%M:%S} UTC"


def stamp(seconds: float) -> str:
    """A moment as the commands print it, in UTC."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}Z"
