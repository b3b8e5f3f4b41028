"""Nothing goes beyond loopback. conftest.py holds every process of every test to that, the servers included."""

import os
import shutil
import sys

import pytest
from helpers import call

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="the guard needs Linux and a C compiler"
)

# A datagram socket sends nothing when it connects, and these addresses are reserved for documentation.
ATTEMPTS = {
    "connect 192.0.2.1": "socket.socket(type=socket.SOCK_DGRAM).connect(('192.0.2.1', 9))",
    "bind 0.0.0.0": "socket.socket().bind(('', 0))",
    "look up example.invalid": "socket.getaddrinfo('example.invalid', 9, flags=socket.AI_NUMERICHOST)",
}


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_the_guard_sees_and_stops_an_attempt(tmp_path, attempt):
    script = f"import contextlib, socket\nwith contextlib.suppress(OSError): {ATTEMPTS[attempt]}; print('through')"
    done = call(tmp_path, "python", "-c", script, env=os.environ | {"LOOPBACK_ONLY_LOG": str(tmp_path / "log")})
    assert done.stdout == "" and attempt in (tmp_path / "log").read_text()


def test_the_pipeline_and_its_reports_kept_to_loopback(trained, strays):
    assert (trained / "reports/index.html").read_text().count("default-src 'none'") == 1
    assert strays.read_text() == ""
