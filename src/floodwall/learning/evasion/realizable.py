"""What a sender can really do to a flow, worked out on its record. For testing our own models only."""

from dataclasses import dataclass

import numpy as np

from floodwall.records.flows import ACK, FIN, RST, SYN
from floodwall.records.identities import header_bytes
from floodwall.records.normalise import TIME_FLOOR, mean_of, normalise
from floodwall.records.schema import FLOW_TIMEOUT, TCP, TIMES, Array, Columns, has_context, is_complete

MAX_GROWTH, MAX_PADDING = 2, 40  # a payload may become twice its length plus 40 bytes
MAX_STRETCH = 10
MAX_APPENDED = 2  # for each forward packet
MTU_PAYLOAD = {"tcp": 1460, "udp": 1472}
KNOBS = 7
RATES = tuple(f"context_{name}" for name in ("packets", "sustained", "surge", "prefix_packets", "prefix_surge"))


@dataclass(frozen=True)
class Change:
    """One value a record. Applied in this order."""

    growth: Array  # each forward payload becomes growth * length + padding
    padding: Array
    stretch: Array  # every gap is multiplied by this
    appended: Array  # forward packets added after the last packet,
    appended_length: Array  # each this long,
    appended_gap: Array  # and this far apart
    window: Array  # or for an export's record, which has none, the TCP flags that are also sent


def _mean_payload(records: Columns) -> Array:
    return np.maximum(records["fwd_len_mean"] - header_bytes(records["ip_protocol"]), 0)


def change_from(knobs: Array, records: Columns, windows: Array) -> Change:
    """Turn knobs [KNOBS, rows] in 0..1 into a change within the sender's limits. All zeros changes nothing.

    `windows` are the TCP windows to choose from, such as those of ordinary traffic.
    """
    growth, padding, stretch, appended, length, gap, window = knobs
    duration = records["duration"].astype(np.float64)
    if is_complete(records):
        tcp, longest, longest_gap = records["fwd_window"] >= 0, records["fwd_len_max"], records["iat_max"]
    elif has_context(records):  # the flood's mean size stands for this flow's
        tcp, longest, longest_gap = np.zeros(len(duration), bool), np.maximum(records["context_size"] - 28, 0), duration
    else:  # an export gives no extremes, so the mean and the whole duration stand in
        tcp, longest, longest_gap = records["ip_protocol"] == TCP, _mean_payload(records), duration
    mtu = np.maximum(np.where(tcp, MTU_PAYLOAD["tcp"], MTU_PAYLOAD["udp"]), longest)

    padding = np.minimum(np.round(padding * MAX_PADDING), mtu - longest)
    growth = np.minimum(MAX_GROWTH**growth, np.maximum((mtu - padding) / np.maximum(longest, 1), 1))
    stretch = np.minimum(MAX_STRETCH**stretch, np.maximum(FLOW_TIMEOUT / np.maximum(duration, 1), 1))
    appended = np.ceil(appended**2 * MAX_APPENDED * records["fwd_packets"])
    length = np.round(length * np.minimum(MAX_GROWTH * longest + MAX_PADDING, mtu))
    room = np.maximum(FLOW_TIMEOUT - duration * stretch, 0) / np.maximum(appended, 1)
    gap = np.floor(gap**3 * np.minimum(MAX_STRETCH * np.maximum(longest_gap, TIME_FLOOR), room))
    chosen = windows[np.minimum(window * len(windows), len(windows) - 1).astype(np.intp)]
    window = np.where(tcp & (window > 0), chosen, records.get("fwd_window", 0))
    return Change(growth, padding, stretch, appended, length, gap, window)


def _pooled_std(
    count: Array, total: Array, std: Array, added: Array, added_total: Array, added_squares: Array
) -> Array:
    squares = std**2 * np.maximum(count - 1, 0) + total**2 / np.maximum(count, 1) + added_squares
    count = count + added
    variance = (squares - (total + added_total) ** 2 / np.maximum(count, 1)) / np.maximum(count - 1, 1)
    return np.where(added > 0, np.sqrt(np.maximum(variance, 0)) * (count > 1), std)


def _apply_to_export(change: Change, row: Columns) -> Columns:
    grown = row["fwd_packets"] * (_mean_payload(row) * (change.growth - 1) + change.padding)
    row["fwd_bytes"] += np.round(grown) + change.appended * (change.appended_length + header_bytes(row["ip_protocol"]))
    row["fwd_packets"] += change.appended
    row["duration"] = row["duration"] * change.stretch + change.appended * change.appended_gap
    if "fwd_flags" in row:  # an appended packet may have any flag, and the others only those that change nothing
        allowed = np.where(change.appended > 0, 0xFF, 0xFF ^ (SYN | ACK | FIN | RST))
        row["fwd_flags"] = row["fwd_flags"].astype(int) | (change.window.astype(int) & allowed)
    return normalise(row)


def _apply_in_context(change: Change, row: Columns) -> Columns:
    """Every flow of the flood is changed alike, so its context changes with it."""
    more, payload = 1 + change.appended / row["fwd_packets"], np.maximum(row["context_size"] - 28, 0)
    padded = row["context_size"] + payload * (change.growth - 1) + change.padding
    row["context_size"] = (padded + (more - 1) * (change.appended_length + 28)) / more * (row["context_size"] > 0)
    row["context_all_packets"] += row["context_packets"] * (more - 1)
    for name in RATES:
        row[name] *= more
    row["fwd_packets"] += change.appended
    row["duration"] = row["duration"] * change.stretch + change.appended * change.appended_gap
    return normalise(row)


def apply(change: Change, records: Columns) -> Columns:
    """The records that the meter would write for the changed packets."""
    row = {name: values.astype(np.float64) for name, values in records.items()}
    if has_context(row):
        return _apply_in_context(change, row)
    if not is_complete(row):
        return _apply_to_export(change, row)
    sent, extra = row["fwd_packets"], change.appended
    appends = extra > 0

    low, high = (np.round(row[name] * change.growth + change.padding) for name in ("fwd_len_min", "fwd_len_max"))
    total = np.clip(np.round(row["fwd_bytes"] * change.growth + change.padding * sent), sent * low, sent * high)
    length = change.appended_length
    std = row["fwd_len_std"] * change.growth
    row["fwd_len_std"] = _pooled_std(sent, total, std, extra, extra * length, extra * length**2)
    row["fwd_len_min"] = np.where(appends, np.minimum(low, length), low)
    row["fwd_len_max"] = np.where(appends, np.maximum(high, length), high)
    row["fwd_bytes"] = total + extra * length

    for name in TIMES:
        row[name] *= change.stretch
    for prefix in ("", "fwd_", "bwd_"):  # a longest gap that was floored to 0 is at least the mean
        row[f"{prefix}iat_max"] = np.maximum(row[f"{prefix}iat_max"], mean_of(row, f"{prefix}iat_mean"))
    gap = change.appended_gap * appends
    # The sender's first new gap also spans the replies that followed its last packet.
    first = (np.maximum(row["duration"] - row["fwd_iat_total"], 0) + gap) * appends
    later = np.maximum(extra - 1, 0)
    gaps = sent + row["bwd_packets"] - 1
    row["iat_std"] = _pooled_std(gaps, row["duration"], row["iat_std"], extra, extra * gap, extra * gap**2)
    row["fwd_iat_std"] = _pooled_std(
        sent - 1, row["fwd_iat_total"], row["fwd_iat_std"], extra, first + later * gap, first**2 + later * gap**2
    )
    row["iat_max"], row["fwd_iat_max"] = np.maximum(row["iat_max"], gap), np.maximum(row["fwd_iat_max"], first)
    row["duration"] += extra * gap
    row["fwd_iat_total"] += first + later * gap

    row["fwd_packets"], row["fwd_window"] = sent + extra, change.window
    return normalise(row)
