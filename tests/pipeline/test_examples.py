"""The walkthrough's files, through its commands up to training."""

import json

from helpers import floodwall, floodwall_json


def test_the_examples_are_fit_exports_with_one_flood_that_the_history_keeps(tmp_path):
    floodwall(tmp_path, "init", ".")
    floodwall(tmp_path, "examples", "exports")
    assert "exists already" in floodwall(tmp_path, "examples", "exports", expect=2).stderr
    assert "It is fit for detection" in floodwall(tmp_path, "inspect", "exports/ordinary.pcap").stdout
    assert "flood" not in floodwall(tmp_path, "learn", "exports/ordinary.pcap").stderr

    with (tmp_path / "exports/attack.pcap").open("rb") as capture:
        events = list(map(json.loads, floodwall(tmp_path, "watch", "-", "--json", stdin=capture).stdout.splitlines()))
    assert [(event["event"], event["vector"]) for event in events] == [
        ("start", "DNS reflection"),
        ("end", "DNS reflection"),
    ]
    (rule,) = events[0]["rules"]
    assert rule["action"] == "drop" and rule["flood_share"] > 0.99 and rule["usual_share"] < 0.01

    with (tmp_path / "exports/ordinary.pcap").open("rb") as capture:  # a start deletes incidents that are too old
        floodwall(tmp_path, "watch", "-", stdin=capture)
    assert [entry["victim"] for entry in floodwall_json(tmp_path, "incidents")] == ["203.0.113.10"]
