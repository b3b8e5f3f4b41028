"""Who may call the service."""

import hmac
import ipaddress
import os
from functools import lru_cache

from floodwall.errors import InputError

TOKEN = "FLOODWALL_TOKEN"


@lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def require_token_for(host: str) -> None:
    if not is_loopback(host) and not os.environ.get(TOKEN, "").strip():
        raise InputError(
            f"{host} is not a loopback address, so the service needs a token. Set {TOKEN} to a long secret."
        )


def admits(token: bytes, authorization: bytes, local_address: str) -> bool:
    """With no token only loopback is served, however the server was started."""
    if not token:
        return is_loopback(local_address)
    scheme, _, offered = authorization.partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(offered.strip(), token)
