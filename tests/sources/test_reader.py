import bz2
import gzip
import io
import lzma
import zipfile
from contextlib import suppress
from datetime import timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from helpers import as_cic, simulated
from hypothesis import given
from hypothesis import strategies as st

from floodwall.learning.datasets.intake import Tally
from floodwall.records.columns import join
from floodwall.records.labels import family_of
from floodwall.records.schema import CORE, EXTRA
from floodwall.sources.tables import delimited
from floodwall.sources.tables.pieces import Piece, pieces_of, read_pieces
from floodwall.sources.tables.reader import read_records
from floodwall.support.errors import InputError

RECORDS = simulated().gather_every(60)
CIC = as_cic(RECORDS)
TEXT = CIC.write_csv()
HEADER, *ROWS = TEXT.splitlines()


def lines(*parts):
    return ("\n".join(parts) + "\n").encode()


def read(tmp_path, content, in_spans=False):
    (path := tmp_path / "flows [1].csv").write_bytes(content)
    pieces = pieces_of(path) if in_spans else [Piece(path)]
    batches = [batch for _, batch in read_pieces(lambda piece: read_records(path, span=piece.span), pieces, map)]
    return join([batch.columns for batch in batches]), pl.concat(batch.reason for batch in batches).to_list()


def assert_clean(columns, rows=slice(None)):
    for name in CORE:
        np.testing.assert_array_equal(columns[name][rows], RECORDS[name].to_numpy()[rows], name)


SAVED = {
    "plain": TEXT.encode(),
    "byte-order mark and CRLF": b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(),
    "semicolons and decimal commas": CIC.write_csv(separator=";", decimal_comma=True).encode(),
    "quoted decimal commas": CIC.write_csv(decimal_comma=True).encode(),
    "CR alone": TEXT.replace("\n", "\r").encode(),
    "tabs": CIC.write_csv(separator="\t").encode(),
    "title": lines("Monday, edge router", "", HEADER, *ROWS),
    "blank rows": lines(HEADER, "", *ROWS[:5], "," * 30, "  ", *ROWS[5:], ""),
    "repeated header": lines(HEADER, *ROWS[:5], HEADER, *ROWS[5:]),
    "upper case": lines(HEADER.upper(), *ROWS),
    "snake case": lines(HEADER.lower().replace(" ", "_"), *ROWS),
    "spaces": TEXT.replace(",", " , ").encode(),
    "all quoted": CIC.write_csv(quote_style="always").encode(),
    "reordered": CIC.select(reversed(CIC.columns)).write_csv().encode(),
    "extra column": CIC.with_columns(Notes=pl.lit('one, "two"\nthree')).write_csv().encode(),
    "trailing commas": lines(HEADER, *(f"{row}," for row in ROWS)),
    "no protocol": CIC.drop("Protocol").write_csv().encode(),
    "label that is not UTF-8": TEXT.encode().replace(b"benign", b"Web Attack \x96 XSS"),
    "gzip": gzip.compress(TEXT.encode()),
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "xz": lzma.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "many line breaks in a cell": CIC.with_columns(Notes=pl.lit("a\nb,c\n\n" * 9)).write_csv().encode(),
    "a whole row in a cell": CIC.with_columns(Notes=pl.lit(f"see\n{ROWS[0]},x\nabove")).write_csv().encode(),
    "a later header in another order": (CIC.head(9).write_csv() + CIC[9:, ::-1].write_csv(separator=";")).encode(),
}


@pytest.mark.parametrize("chunk", [700, 1 << 20])
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_give_the_clean_records(tmp_path, monkeypatch, form, chunk):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk)
    columns, reasons = read(tmp_path, SAVED[form])
    assert reasons == [None] * len(ROWS)
    assert_clean(columns)


@given(st.sampled_from(list(SAVED)), st.integers(600, 2500))
def test_a_file_read_in_spans_gives_the_same_records(tmp_path, monkeypatch, form, chunk):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk)
    columns, reasons = read(tmp_path, SAVED[form], in_spans=True)
    assert reasons == [None] * len(ROWS)
    assert_clean(columns)
    assert len(pieces_of(tmp_path / "flows [1].csv")) > 1 or form in ("gzip", "zstd", "xz", "bzip2", "CR alone")


@pytest.mark.parametrize("mark", [" ", "\u00a0", "\u202f", "'"])
def test_digits_grouped_by_spaces_or_apostrophes_are_read(tmp_path, mark):
    grouped = pl.Series("Flow Duration", [f"{int(value):,}".replace(",", mark) for value in CIC["Flow Duration"]])
    assert_clean(read(tmp_path, CIC.with_columns(grouped).write_csv(separator=";").encode())[0])


def test_parquet_arrow_and_zip(tmp_path):
    CIC.write_parquet(tmp_path / "a")
    CIC.write_ipc(tmp_path / "b", compression="zstd")
    CIC.write_ipc_stream(tmp_path / "c")
    with zipfile.ZipFile(tmp_path / "d", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("1.csv", lines(HEADER, *ROWS[:9]))
        archive.writestr("2.csv", lines(HEADER, *ROWS[9:]))
        archive.writestr("__MACOSX/._1.csv", b"\0")
    for name in "abcd":
        assert_clean(read(tmp_path, (tmp_path / name).read_bytes())[0])


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("-4", "Flow Duration is below 0"),
        ("Infinity", "Flow Duration is above 1,000,000,000,000"),
        ("NaN", "Flow Duration is missing or not a number"),
        ("", "Flow Duration is missing or not a number"),
        ("soon", "Flow Duration is missing or not a number"),
        ("1,2", "the row is longer than the header"),
        ('"7', "the row is cut off"),
    ],
)
def test_a_broken_row_is_marked_and_costs_no_other(tmp_path, cell, reason):
    cells = ROWS[3].split(",")
    cells[CIC.columns.index("Flow Duration")] = cell
    columns, reasons = read(tmp_path, lines(HEADER, *ROWS[:3], ",".join(cells), *ROWS[4:]))
    assert reasons == [None] * 3 + [reason] + [None] * (len(ROWS) - 4)
    assert_clean(columns, slice(4, None))


@given(st.integers(len(HEADER) + 2, len(TEXT)))
def test_a_file_cut_anywhere_keeps_its_whole_rows(tmp_path, end):
    columns, reasons = read(tmp_path, TEXT[:end].encode())
    whole = TEXT[:end].count("\n") - 1
    assert len(reasons) == len(TEXT[:end].splitlines()) - 1
    assert reasons[:whole] == [None] * whole
    assert_clean(columns, np.flatnonzero([reason is None for reason in reasons]))


@given(st.lists(st.tuples(st.integers(0, len(TEXT) - 1), st.binary(max_size=4)), max_size=6), st.booleans())
def test_damage_gives_records_or_a_message(tmp_path, edits, packed):
    content = bytearray(gzip.compress(TEXT.encode(), mtime=0) if packed else TEXT.encode())
    for at, replacement in edits:
        content[at % len(content) : at % len(content) + 1] = replacement
    try:
        columns, reasons = read(tmp_path, bytes(content))
    except InputError as error:
        assert "flows [1].csv" in str(error)
    else:
        assert all(np.isfinite(values[[reason is None for reason in reasons]]).all() for values in columns.values())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CIC.drop("Fwd IAT Max").write_csv().encode(), 'no "Fwd IAT Max" column'),
        (b"ts,te,td\n1,2,3\n", "3 columns, starting with ts, te, td"),
        (b"", "is empty"),
        (lines(HEADER), "no rows"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (b"PAR1 and nothing", "damaged"),
        (gzip.compress(TEXT.encode())[:900], "damaged"),
        (CIC.with_columns(pl.lit("12,345").alias("Flow Duration")).write_csv().encode(), "thousands"),
        (CIC.with_columns(pl.lit("12.345").alias("Flow Duration")).write_csv(separator=";").encode(), "thousands"),
        ((HEADER + "".join(ROWS) * 20).encode(), "lost its line ends"),
    ],
    ids=range(10),
)
def test_unreadable_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_later_meters_window_of_zero_means_not_tcp(tmp_path):
    window = pl.col("Init_Win_bytes_forward")
    assert_clean(read(tmp_path, CIC.with_columns(window.clip(0)).write_csv().encode())[0])


@pytest.mark.parametrize(
    ("label", "family"),
    {
        " BENIGN ": "benign",
        "Normal": "benign",
        "DrDoS_UDP": "udp",
        "UDP-lag": "udp-lag",
        "UDPLag": "udp-lag",
        "DDOS attack-LOIC-UDP": "loic-udp",
        "DDoS attacks-LOIC-HTTP": "loic-http",
        "DoS attacks-SlowHTTPTest": "slowhttptest",
        "DoS Hulk - Attempted": "other",
        "Web Attack \ufffd Brute Force": "other",
        "Infilteration": "other",
        "NeedManualLabel": "unlabelled",
        "1": None,
        "Memcached": None,
        "攻击": None,
    }.items(),
)
def test_labels(label, family):
    assert family_of(label, {}) == family


def test_own_labels_come_first():
    own = {"0": "Benign", "1": "Memcached", "syn": "other"}
    assert [family_of(label, own) for label in ("0", "1", "SYN")] == ["benign", "memcached", "other"]


def test_every_real_dialect_reads_whole(data):
    files = [
        path
        for folder in ("flows", "formats")
        for path in (data / folder).rglob("*")
        if path.suffix in (".csv", ".parquet")
    ]
    assert len(files) > 30
    for path in files:
        tally = Tally()
        for batch in read_records(path, EXTRA):
            tally.add(batch)
        rows = pl.read_parquet(path).height if path.suffix == ".parquet" else len(path.read_bytes().splitlines()) - 1
        assert tally.labels.total() + tally.rejected.total() == rows, path
        assert tally.rejected.total() <= 2, path
        assert all(family_of(label, {}) for label in tally.labels), path
        assert (tally.dialect == "python-cicflowmeter") == ("python-meter" in path.parts)


def test_the_python_meter_is_known_by_content_but_renamed_java_files_are_not_it(data, tmp_path):
    python = pl.read_csv(data / "formats/python-meter/webddos.csv").drop("src_mac", "dst_mac")
    python.select(sorted(python.columns)).write_csv(tmp_path / "python.csv")
    java = pl.read_csv(data / "meter-reference/ndpi-netflix.java-2018-02.csv", infer_schema=False)
    java.rename(lambda name: name.lower().replace(" ", "_").replace("/", "_")).write_csv(tmp_path / "java.csv")
    assert [next(read_records(tmp_path / f"{meter}.csv")).dialect.meter for meter in ("python", "java")] == [
        "python",
        "java",
    ]


def test_two_stray_quotes_swallow_no_rows(tmp_path):
    columns, reasons = read(tmp_path, lines(HEADER, ROWS[0], f'"{ROWS[1]}', *ROWS[2:5], f'{ROWS[5]}"', *ROWS[6:]))
    assert [at for at, reason in enumerate(reasons) if reason] == [1]
    assert_clean(columns, slice(2, None))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_zip_gives_records_or_a_message(tmp_path, method):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.csv.gz", gzip.compress(TEXT.encode()))
    assert_clean(read(tmp_path, whole := packed.getvalue())[0])
    for at in range(-90, 60):
        (damaged := bytearray(whole))[at] ^= 0xC1
        with suppress(InputError):
            assert_clean(read(tmp_path, bytes(damaged))[0])


@pytest.mark.parametrize("column", ["Label", "Flow Duration"])
@pytest.mark.parametrize("value", [b"\x96", timedelta(1), [1]])
def test_a_column_of_the_wrong_type_is_named(tmp_path, column, value):
    CIC.with_columns(pl.lit(value).alias(column)).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=column):
        Tally().add(next(read_records(tmp_path / "a.parquet")))


@pytest.mark.parametrize("columns", [CIC.columns, CIC.drop("Protocol").columns])
def test_a_row_of_totals_is_no_record(tmp_path, columns):
    rows = CIC.select(columns)
    *kept, totals = read(tmp_path, pl.concat([rows, rows.sum()], how="vertical_relaxed").write_csv().encode())[1]
    assert kept == [None] * len(ROWS) and "is above" in totals
