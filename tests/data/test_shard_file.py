import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from qfraud.data.column_types import typed_table
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema
from qfraud.data.shard_file import ROWS_FILE_NAME, read_shard, shard_files

CELLS = st.tuples(st.floats(), st.sampled_from(["a", "1", "1.0", None]), st.integers(0, 1))


@given(st.lists(CELLS, max_size=6), st.sampled_from([None, "row_id"]))
def test_a_shard_holds_its_rows_exactly(tmp_path_factory, cells, time_column):
    table = pd.DataFrame([(0.0, "text", 0), *cells], columns=["row_id", "kind", "outcome"])
    labels = table.pop("outcome").to_numpy(np.int8)
    rows = Rows(typed_table(table)[0], labels, time_column, schema=Schema(label="outcome"))
    rows = rows.take(np.arange(1, len(table)))
    folder = tmp_path_factory.mktemp("shard")
    for name, content in shard_files(rows, rows).items():
        (folder / name).write_bytes(content)
    back = read_shard(folder / ROWS_FILE_NAME)
    pd.testing.assert_frame_equal(
        back.frame, rows.frame, check_exact=True, check_index_type=False, check_column_type=False
    )
    assert (back.labels.tolist(), back.time) == (rows.labels.tolist(), time_column)
    assert back.schema == rows.schema
