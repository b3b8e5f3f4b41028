"""Figures and evidence, in plain words."""

from floodwall.detection.events import Event
from floodwall.monitoring.history.entries import Deed

_MEASURES = {
    **dict.fromkeys(("hook", "prefix hook"), "Mitigation"),
    **{"flowspec": "A filter at the routers", "nftables": "A firewall filter"},
    "blackhole": "A block on all traffic to the address",
}


def lasting(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 0):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def scaled(amount: float, unit: str = "") -> str:
    """As in 12.5 Mbit."""
    power = next((power for power in (4, 3, 2, 1) if amount >= 999.5 * 1000 ** (power - 1)), 0)
    return f"{amount / 1000**power:.3g}{' ' * bool(unit)}{['', 'k', 'M', 'G', 'T'][power]}{unit}"


def _senders(event: Event) -> str:
    if event.spoofed:
        return "Nearly every packet came from a new address, so the addresses are probably forged."
    senders, heaviest = event.evidence["senders"], event.top_sources[0]
    if senders < 1.5:
        return f"Nearly all of it came from {heaviest.address}."
    return f"It came from about {senders:,.0f} senders, the heaviest of which sent {heaviest.share:.1%}."


def evidence_in_words(event: Event) -> list[str]:
    """Of its busiest vector, when that began."""
    seen, times = event.evidence, max(event.evidence["over_packets"], event.evidence["over_bytes"])
    against = "There was no history to compare it with, so its shape gave it away."
    if seen["history"] > 3:
        against = (
            f"That was {times:,.0f} times the usual peak of such traffic."
            if times >= 2
            else "Its shape, and not its rate, stood out."
        )
    sizes = "all of nearly the same size" if seen["sizes"] < 3 else "of many sizes"
    found = [
        f"When it began, the {event.vector} was {seen['share']:.0%} of the packets that reached {event.victim}.",
        against,
        _senders(event),
        f"Its packets had {seen['size']:,.0f} bytes on average, and were {sizes}.",
        f"The victim was seen to ask for, or to answer, {seen['answered']:.0%} of it.",
    ]
    return found + [f"{seen['known_bad']:.0%} of it came from senders listed as bad."] * (seen["known_bad"] > 0)


def measures_in_words(deeds: list[Deed]) -> list[Deed]:
    """For a customer: the first that was placed of each kind, and the last that was lifted, with no commands."""
    found: dict[str, float] = {}
    for time, text in deeds:
        for action, measure in _MEASURES.items():
            if text.startswith(f"Placed {action} "):
                found.setdefault(f"{measure} was put in place.", time)
            elif text.startswith(f"Lifted {action} "):
                found[f"{measure} was lifted."] = time
    return sorted(Deed(time, text) for text, time in found.items())
