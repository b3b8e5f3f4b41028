import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from floodwall.support.output import SAMPLE_ROWS, writing_frames


@pytest.mark.parametrize("has_empty_cells", [True, False])
def test_parquet_holds_every_frame_and_compresses_only_what_shrinks(tmp_path, has_empty_cells):
    noise = np.random.default_rng(0).random(SAMPLE_ROWS)
    first = pl.DataFrame({"noise": noise, "verdict": "benign"})
    later = pl.DataFrame({"noise": [0.5], "verdict": [None if has_empty_cells else "attack"]}, first.schema)
    with writing_frames(path := tmp_path / "out.parquet", has_empty_cells=has_empty_cells) as writer:
        writer.write(first)
        writer.write(later)

    assert pl.read_parquet(path).equals(pl.concat([first, later]))
    group = pq.read_metadata(path).row_group(0)
    assert [group.column(at).compression for at in range(2)] == ["UNCOMPRESSED", "SNAPPY"]
