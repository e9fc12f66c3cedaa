"""Which groups of banks are large enough to hide one of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.core.failures import GroupError
from qfraud_client.peer_share import PeerShare
from qfraud_client.settings import Consent

DEFAULT = Consent().min_peer_share


def accepts(own, others, least=DEFAULT, peers=None):
    classes = [PeerShare(rows, rows, 0).classes for rows in others]
    names = [str(place) for place in range(peers or len(others))]
    try:
        PeerShare(own, own, least).check(classes, names, needs_labels=True)
    except GroupError:
        return False
    return True


@given(st.lists(st.integers(4, 10**8), min_size=2, max_size=20), st.integers(0, 5))
def test_a_bank_with_nine_tenths_of_the_rows_goes_on(others, nearly_empty):
    assert accepts(9 * sum(others), others + [1] * nearly_empty)


@given(st.lists(st.integers(1, 10**6), min_size=2, max_size=20))
def test_peers_with_under_a_quarter_of_a_percent_of_the_rows_never_do(others):
    assert not accepts(400 * sum(others), others)
    assert accepts(400 * sum(others), others, least=0)


@given(st.integers(1, 10**9))
def test_peers_of_one_row_hide_a_bank_of_no_size(own):
    assert not accepts(own, [1] * 64)


def test_the_decision_tells_no_more_than_the_size_class():
    for others in ([4, 4], [16, 4], [16, 16], [64, 16]):
        assert len({accepts(own, others) for own in range(1024, 4096, 37)}) == 1


def test_in_a_large_circle_the_neighbours_stand_for_all():
    assert accepts(9 * 999 * 63, [63] * 64, peers=999)


def test_rows_without_labels_count_only_for_a_model_that_learns_from_them():
    bank, peers = PeerShare(5000, 5000, DEFAULT), [PeerShare(5000, 1, 0).classes] * 2
    bank.check(peers, ["b", "c"], needs_labels=False)
    with pytest.raises(GroupError, match="--min-peer-share"):
        bank.check(peers, ["b", "c"], needs_labels=True)
