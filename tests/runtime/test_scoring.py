"""`floodwall score`."""

import polars as pl
import pytest
from helpers import as_cic, floodwall, floodwall_json, simulated


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_score_gives_a_row_for_each_row(trained, tmp_path, ending):
    records = simulated(seed=9).with_columns(
        pl.when(pl.int_range(pl.len()) != 2).then("duration"), src_ip=pl.lit("=HYPERLINK(1)")
    )
    as_cic(records).write_csv(tmp_path / "in.csv")
    floodwall(trained, "score", tmp_path / "in.csv", "-o", out := tmp_path / f"out.{ending}")
    scored = getattr(pl, f"read_{ending}")(out)
    assert scored["row"].to_list() == list(range(records.height))
    assert scored["dst_port"].to_list() == records["dst_port"].to_list()
    assert scored.select("score", "verdict", "reason").row(2) == (
        None,
        "invalid",
        "Flow Duration is missing or not a number",
    )
    assert ((scored["verdict"] == "attack") == (records["label"] != "benign")).mean() > 0.97
    assert scored["src_ip"][0] == {"csv": "'=HYPERLINK(1)", "parquet": "=HYPERLINK(1)"}[ending]


def test_score_refuses_by_name_and_keeps_the_old_output(trained, tmp_path):
    as_cic(simulated()).drop("Flow Duration").write_csv(tmp_path / "in.csv")
    (out := tmp_path / "out.csv").write_text("yesterday")
    assert '"Flow Duration"' in floodwall(trained, "score", tmp_path / "in.csv", "-o", out, expect=2).stderr
    assert "is the input" in floodwall(trained, "score", out, "-o", out, expect=2).stderr
    assert "No such file" in floodwall(trained, "score", "absent.csv", "-o", out, expect=2).stderr
    assert "not in a workspace" in floodwall(tmp_path, "score", "in.csv", "-o", out, expect=2).stderr
    assert out.read_text() == "yesterday"


def test_real_files_are_inspected_scored_or_refused(trained, data, tmp_path):
    raw = data / "formats/cicddos2019-raw/Syn.csv"
    found = floodwall_json(tmp_path, "inspect", raw)
    assert (found["dialect"], found["rows"], found["rejected"]) == ("cicddos2019", 443, {"the row is cut off": 1})
    assert found["labels"] == {"benign": 2, "syn": 441}
    floodwall(trained, "score", raw, "-o", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").height == 444
    python = data / "formats/python-meter/webddos.csv"
    assert "whole frames" in floodwall(trained, "score", python, "-o", tmp_path / "out.csv", expect=2).stderr


def test_several_files_a_folder_and_a_pipe_score_as_one_file_does(trained, tmp_path):
    records, folder = as_cic(simulated(seed=9)), tmp_path / "days"
    folder.mkdir()
    records.head(100).write_csv(folder / "1.csv")
    records[100:].write_parquet(folder / "2.parquet")
    whole = pl.read_csv(floodwall(trained, "score", "-", input=records.write_csv()).stdout.encode())
    for paths in ([folder], sorted(folder.iterdir())):
        floodwall(trained, "score", *paths, "-o", out := tmp_path / "out.csv")
        assert pl.read_csv(out)["score"].equals(whole["score"])
        assert pl.read_csv(out).select("file", "row").row(100) == (str(folder / "2.parquet"), 0)
    assert floodwall_json(trained, "inspect", folder)["rows"] == whole.height == records.height


def test_an_output_keeps_the_permissions_of_the_file_that_it_replaces(trained, tmp_path):
    as_cic(simulated()).write_csv(tmp_path / "in.csv")
    (out := tmp_path / "out.csv").touch(0o600)
    floodwall(trained, "score", tmp_path / "in.csv", "-o", out)
    assert out.stat().st_size and out.stat().st_mode & 0o777 == 0o600


def test_a_large_file_with_line_breaks_in_its_cells_gains_no_rows(trained, tmp_path):
    records = pl.concat([as_cic(simulated())] * 4).with_columns(Notes=pl.lit("a line of a long note\n" * 150))
    records.write_csv(source := tmp_path / "in.csv")
    floodwall(trained, "score", source, "-o", out := tmp_path / "out.parquet")
    assert source.stat().st_size > 32 << 20
    assert pl.read_parquet(out)["dst_port"].equals(records["Destination Port"])


def test_a_later_header_in_another_order_swaps_no_addresses(trained, tmp_path):
    records = as_cic(simulated()).head(20)
    swapped = records.select("Destination IP", "Source Port", "Source IP", *records.columns[3:])
    (source := tmp_path / "in.csv").write_text(records.write_csv() + swapped.write_csv())
    floodwall(trained, "score", source, "-o", out := tmp_path / "out.csv")
    assert pl.read_csv(out)["src_ip"].to_list() == records["Source IP"].to_list() * 2
