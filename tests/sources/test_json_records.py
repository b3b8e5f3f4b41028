"""Where a request's JSON is cut, for speed, must never show in its records."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodwall.records.schema import CORE
from floodwall.sources.tables import json_records
from floodwall.sources.tables.reader import chooser


@given(
    labels=st.lists(st.sampled_from(["Syn", "},{", '"}],"', "é"]), min_size=1, max_size=12),
    has_labels=st.booleans(),
    after=st.sampled_from([{}, {"site": "ams"}, {"earlier": [dict.fromkeys(CORE, 7)] * 4}]),
    indent=st.sampled_from([None, 1]),
    cuts=st.tuples(st.integers(1, 3000), st.integers(1, 9000)),
)
def test_any_cuts_give_the_same_records(labels, has_labels, after, indent, cuts):
    numbers = np.arange(len(labels) * len(CORE)).reshape(len(labels), -1) / 4
    records = [
        ({"label": label} if has_labels else {}) | dict(zip(CORE, row, strict=True))
        for label, row in zip(labels, numbers.tolist(), strict=True)
    ]
    body = json.dumps({"records": records} | after, indent=indent).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_records, "SLICE_BYTES", cuts[0])
        patch.setattr(json_records, "PIECE_BYTES", cuts[1])
        tables = list(json_records.read_json_records(body, "The request", chooser("The request")))

    read = np.concatenate([np.column_stack([table.numbers(name) for name in CORE]) for table in tables])
    assert read.tolist() == numbers.tolist()
    if has_labels:
        assert [label for table in tables for label in table.text("label")] == labels
