import gzip
import zipfile

import pytest

from benchmarks.oversized_files import CAUSES, write_oversized
from qfraud.core.errors import InputError
from qfraud.data.dataset import Dataset
from qfraud.data.limits import MAX_CELL_CHARACTERS, MAX_COLUMNS
from tests.support.tables import run_command


@pytest.mark.parametrize("name", CAUSES)
def test_a_file_past_a_limit_is_refused(capsys, tmp_path, name):
    path = write_oversized(tmp_path / name)
    code, _, err = run_command(capsys, "simulate", path, "--out", tmp_path / "run")
    path.unlink()
    assert (code, CAUSES[name] in err) == (2, True), err


def test_a_file_at_the_limits_is_read_even_if_it_packs_very_well(tmp_path):
    header = ",".join(f"c{place}" for place in range(MAX_COLUMNS))
    row = "\u00e9" * MAX_CELL_CHARACTERS + ",1" * (MAX_COLUMNS - 1)
    (tmp_path / "a.gz").write_bytes(gzip.compress("\n".join([header, *[row] * 20]).encode()))
    cells = Dataset([tmp_path / "a.gz"]).read(["c0"])["c0"]
    assert cells.str.len().tolist() == [MAX_CELL_CHARACTERS] * 20


def test_a_zip_file_that_cannot_be_unpacked_in_pieces_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", "a,b\n1,2\n")
    with pytest.raises(InputError, match="unpack it"):
        Dataset([tmp_path / "a.zip"])
