import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.core.errors import InputError
from qfraud_server.settings import Attendance


@given(st.integers(1, 1000))
def test_the_default_quorum_is_the_fewest_that_make_two_thirds(clients):
    quorum = Attendance().among(clients).quorum
    assert quorum == clients if clients <= 3 else 3 * (quorum - 1) < 2 * clients <= 3 * quorum


def test_a_quorum_that_cannot_be_met_is_refused():
    with pytest.raises(InputError, match="quorum of 4 is more than the 3 clients"):
        Attendance(quorum=4).among(3)
