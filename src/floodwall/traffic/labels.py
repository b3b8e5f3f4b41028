"""Labels as datasets spell them, turned into `benign`, an attack family, `other` or `unlabelled`."""

import re
from collections.abc import Mapping

BENIGN, OTHER, UNLABELLED = "benign", "other", "unlabelled"

# Matched whole, in order, against the label's lowercase letters and digits.
_KNOWN = {
    UNLABELLED: "|needmanuallabel|nolabel|unlabell?ed",
    BENIGN: "benign|normal",
    # An attempted attack carried no payload, so it is neither class.
    OTHER: ".*attempted|portscan|.*patator|.*bruteforce.*|bot(net)?(ares)?|infil.*|webattack.*|heartbleed|sqlinjection",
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


def _bare(label: str) -> str:
    return re.sub(r"[\W_]", "", label.casefold())


def family_of(label: str | None, own: Mapping[str, str]) -> str | None:
    """The label's family by the user's map or the built-in one; None if neither knows it."""
    label = (label or "").strip()
    for spelt, meaning in own.items():
        if spelt.strip().casefold() == label.casefold():
            return family_of(meaning, {}) or meaning.strip().casefold()
    if _bare(label) == OTHER:
        return OTHER
    return next((family for family, pattern in _KNOWN.items() if re.fullmatch(pattern, _bare(label))), None)
