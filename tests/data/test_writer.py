import csv
import io

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from qfraud.data.writer import csv_lines, write_csv


def test_a_table_is_written_with_its_text_kept_from_running(tmp_path):
    table = pd.DataFrame(
        {
            "=name": ["=1+1", "-7", None, " @x", "a;b"],
            "score": [-0.5, np.nan, 1e-9, 2.0, 0.1],
            "mixed": [1, "+x", None, 2.5, "007"],
        }
    )
    write_csv(tmp_path / "a.csv", table)
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "'=name,score,mixed",
        "'=1+1,-0.5,1",
        "-7,,'+x",
        ",1e-9,",
        "' @x,2,2.5",
        '"a;b",0.1,007',
    ]
    write_csv(tmp_path / "a.csv", table[:0])
    assert (tmp_path / "a.csv").read_text() == "'=name,score,mixed\n"


@given(cells=st.lists(st.text('=+-@a,;"\t\r\n ', max_size=5), min_size=1, max_size=8))
def test_any_text_comes_back_and_none_starts_a_formula(cells):
    lines = csv_lines([cells, np.arange(len(cells))]).decode()
    found = [row[0] for row in csv.reader(io.StringIO(lines, newline=""))]
    assert [cell.removeprefix("'") for cell in found] == cells
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in found)
