"""Labels as datasets spell them, turned into `benign`, an attack family, `other` or `unlabelled`."""

import re
from collections.abc import Mapping
from functools import lru_cache

BENIGN, OTHER, UNLABELLED = "benign", "other", "unlabelled"

# Matched whole, in order, against the label's lowercase letters and digits.
_KNOWN = {
    UNLABELLED: "|needmanuallabel|nolabel|unlabell?ed",
    BENIGN: "benign|normal|legitimate|ordinary",
    # An attempted attack carried no payload, so it is neither class.
    OTHER: "other|.*attempted|portscan|.*patator|.*bruteforce.*|bot(net)?(ares)?|infil.*|webattack.*|"
    "heartbleed|sqlinjection|malicious.+|reconnaissance|theft|exploits|fuzzers|generic|backdoor|shellcode|worms|"
    "analysis|scanning|xss|password|injection|mitm|ransomware",
    **{
        name: f"(drdos)?{name}(flood|reflection)?"
        for name in ("dns", "ldap", "mssql", "netbios", "ntp", "snmp", "ssdp", "portmap", "tftp", "udp", "syn", "icmp")
    },
    "udp-lag": "udplag",
    "reflection": "reflection|amplification",
    "http": "webddos|http(flood)?",
    **{
        name: f"(d?dos)?(attacks?)?{name.replace('-', '')}"
        for name in ("hulk", "goldeneye", "slowloris", "slowhttptest", "hoic", "loic-udp", "loic-http")
    },
    "ddos": "d?dos|attack",
}


@lru_cache(maxsize=256)
def _known(label: str) -> str | None:
    bare = re.sub(r"[\W_]", "", label.casefold())
    return next((family for family, pattern in _KNOWN.items() if re.fullmatch(pattern, bare)), None)


def family_of(label: str | None, own: Mapping[str, str]) -> str | None:
    """The label's family by the user's map or the built-in one; None if neither knows it."""
    label = (label or "").strip()
    for spelt, meaning in own.items():
        if spelt.strip().casefold() == label.casefold():
            return _known(meaning) or meaning.strip().casefold()
    return _known(label)
