import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from floodwall.service.gathering import ENOUGH_ROWS, in_fewer_tables
from floodwall.sources.tables.table import Table

NUMBERS, RENAMED, TEXT = range(3)


def pieces(kinds_and_sizes):
    first = 0
    for kind, size in kinds_and_sizes:
        values, first = np.arange(first, first + size, dtype=float), first + size
        heading = "Flow Duration" if kind == RENAMED else "duration"
        yield Table("body", (heading,), {"duration": pl.Series(values).cast(pl.String) if kind == TEXT else values})


def rows_of(tables):
    return [(table.headings, value) for table in tables for value in table.numbers("duration").tolist()]


@given(st.lists(st.tuples(st.sampled_from([NUMBERS, RENAMED, TEXT]), st.sampled_from([1, 7, 9000])), max_size=6))
def test_joining_keeps_each_row_in_its_place_and_under_its_headings(shapes):
    before = list(pieces(shapes))
    after = list(in_fewer_tables(before))
    assert rows_of(after) == rows_of(before)
    assert all(len(table) < ENOUGH_ROWS + 9000 for table in after)


def test_only_alike_pieces_of_plain_numbers_are_joined():
    shapes = [(NUMBERS, 1), (NUMBERS, 2), (TEXT, 4), (TEXT, 8), (NUMBERS, 16), (RENAMED, 32)]
    assert [len(table) for table in in_fewer_tables(pieces(shapes))] == [3, 4, 8, 16, 32]
