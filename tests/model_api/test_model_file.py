import pytest

from qfraud.core.errors import InputError
from qfraud.model_api.model_file import parse_model, read_model
from tests.stored.samples import STORED

MODEL = read_model(STORED / "models" / "qfnn-server.qfraud")
WHOLE = MODEL.to_bytes()


def test_a_model_is_read_back_to_the_same_bytes():
    assert parse_model(WHOLE, "model").to_bytes() == WHOLE


@pytest.mark.parametrize("zeroed", [8, 512, 4096])
def test_a_file_whose_end_is_zeroed_is_refused(tmp_path, zeroed):
    (path := tmp_path / "model.qfraud").write_bytes(WHOLE[:-zeroed] + bytes(zeroed))
    with pytest.raises(InputError, match="damaged"):
        read_model(path)


def test_no_flipped_bit_goes_unnoticed():
    for place in range(0, len(WHOLE), 5):
        damaged = bytearray(WHOLE)
        damaged[place] ^= 1
        with pytest.raises(InputError):
            parse_model(bytes(damaged), "model")


@pytest.mark.parametrize(
    "old, new", [(b'format_version\\":2', b'format_version\\":1'), (b'"F64"', b'"I64"')]
)
def test_a_file_cannot_pass_for_one_of_another_format_or_type(old, new):
    with pytest.raises(InputError, match="checksum"):
        parse_model(WHOLE.replace(old, new, 1), "model")
