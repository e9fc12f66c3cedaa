"""The protocol alone: its arithmetic, its sums under dropouts, and what a member refuses."""

import random
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.core.failures import GroupError, NumbersError, UnreadableError
from qfraud.privacy.secure_aggregation import MAX_MEMBERS, MAX_NEIGHBOURS, shamir
from qfraud.privacy.secure_aggregation.circle import Circle
from qfraud.privacy.secure_aggregation.collector import Collector, Sealed
from qfraud.privacy.secure_aggregation.fixed_point import LARGEST, PRECISION, FixedPoint
from qfraud.privacy.secure_aggregation.member import Member, Secrets
from qfraud.privacy.secure_aggregation.steps import Delivery, Revealed

numbers = st.floats(-LARGEST, LARGEST, exclude_min=True, exclude_max=True)


@given(st.lists(numbers, min_size=1, max_size=30))
def test_fixed_point_sums_are_those_of_exact_fractions(terms):
    total = FixedPoint.zeros(1)
    for term in terms:
        total.add(FixedPoint.of(np.array([term])))
    exact = float(sum(map(Fraction, terms)))
    assert total.values()[0] == pytest.approx(exact, rel=1e-15, abs=len(terms) * PRECISION / 2)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_federation_cannot_overflow_with_the_largest_numbers(sign):
    term, total = np.array([sign * np.nextafter(LARGEST, 0)]), FixedPoint.zeros(1)
    for _ in range(MAX_MEMBERS):
        total.add(FixedPoint.of(term))
    assert total.values() == MAX_MEMBERS * term


@pytest.mark.parametrize("value", [LARGEST, -LARGEST, np.inf, np.nan])
def test_a_number_out_of_range_is_an_error(value):
    with pytest.raises(NumbersError, match="finite numbers below"):
        FixedPoint.of(np.array([0.0, value]))


@given(st.integers(2, 6), st.integers(0, 3))
def test_any_threshold_of_shares_gives_the_secret_and_fewer_do_not(threshold, spare):
    secret, points = shamir.new_secret(), range(1, threshold + spare + 1)
    shares = dict(zip(points, shamir.split(secret, points, threshold), strict=True))
    for count, recovers in ((threshold, True), (threshold - 1, False)):
        for some in combinations(shares.items(), count):
            assert (shamir.combine(dict(some)) == secret) == recovers


@given(st.integers(3, MAX_MEMBERS), st.randoms(use_true_random=False, note_method_calls=False))
def test_neighbours_are_few_and_mutual_and_outlast_a_third_leaving(size, seeds):
    names = [str(place) for place in range(size)]
    circle, rng = Circle(names), random.Random(seeds.random())
    neighbours = circle.neighbours(name := rng.choice(names))
    assert len(set(neighbours)) == min(size - 1, MAX_NEIGHBOURS)
    assert all(name in circle.neighbours(other) for other in neighbours)
    assert circle.can_recover(names, rng.sample(names, size - size // 3))
    if size <= MAX_NEIGHBOURS + 1:
        assert circle.threshold == size - size // 3


class Group:
    """A sum, step by step."""

    def __init__(self, members, size=3, neighbours=MAX_NEIGHBOURS, minima=()):
        self.names = [f"bank-{place:03}" for place in range(members)]
        fewest = dict.fromkeys(self.names, 2) | dict(zip(self.names, minima, strict=False))
        self.members = {n: Member(n, fewest[n], neighbours=neighbours) for n in self.names}
        rng = np.random.default_rng(members)
        self.vectors = {
            n: rng.normal(size=size) * 10.0 ** rng.integers(-6, 18, size) for n in fewest
        }
        self.size, self.neighbours = size, neighbours
        self.begin()

    def begin(self):
        keys = {name: member.greet() for name, member in self.members.items()}
        self.collector = Collector(keys, self.size, self.neighbours)

    def deal(self):
        for name in self.names:
            dealt = self.members[name].deal(self.collector.invitation(name))
            self.collector.take_shares(name, dealt)
        return self

    def masked(self, name, topic=None):
        return self.members[name].mask(self.collector.delivery(name), self.vectors[name], topic)

    def seal(self, names=None, topic=None):
        for name in names or self.names:
            self.collector.take_vector(name, self.masked(name, topic))
        return Sealed.model_validate_json(self.collector.seal().model_dump_json())

    def reveal(self, sealed, names=None):
        members = {name: self.members[name] for name in names or sealed.closing.survivors}
        return {n: sealed.checked(n, bank.reveal(sealed.closing)) for n, bank in members.items()}

    def assert_sum(self, total, names):
        terms = np.array([self.vectors[name] for name in names])
        exact = [float(sum(map(Fraction, column))) for column in terms.T]
        np.testing.assert_allclose(total, exact, rtol=1e-15, atol=len(names) * PRECISION)


def sum_with_dropouts(group, gone):
    """All send their vectors, and then those that are `gone` reveal nothing."""
    sealed, stayed = group.deal().seal(), [name for name in group.names if name not in gone]
    assert sealed.can_open(stayed)
    revealed = group.reveal(sealed, stayed)
    group.assert_sum(sealed.open(revealed).values(), group.names)
    return revealed


@given(st.data(), st.integers(3, 16), st.sampled_from([1, 2, 7, 8191, 8192]))
def test_the_masked_sum_is_the_plain_sum_whoever_misses_the_unmasking(data, members, size):
    group = Group(members, size if members < 5 else min(size, 7))
    sum_with_dropouts(
        group, data.draw(st.sets(st.sampled_from(group.names), max_size=members // 3))
    )


def test_a_large_federation_sums_over_its_neighbours_alone():
    group = Group(90)
    revealed = sum_with_dropouts(group, group.names[:28])
    assert {len(reply.shares) for reply in revealed.values()} == {MAX_NEIGHBOURS + 1}


def test_a_late_vector_does_not_open_the_sum_that_was_given_up():
    group = Group(6).deal()
    total = FixedPoint.from_bytes(group.seal().total, 4)
    assert total.values()[-1] != 6  # although the pairwise masks have cancelled
    total.mask(subtract=[member._secrets.session.seed for member in group.members.values()])
    group.assert_sum(total.values()[:-1], group.names)


def test_a_member_reveals_the_same_shares_after_a_restart():
    group = Group(6).deal()
    sealed, name = group.seal(), group.names[0]
    first = group.members[name].reveal(sealed.closing)
    stored = Secrets.model_validate_json(group.members[name]._secrets.model_dump_json())
    assert Member(name, 2, stored).reveal(sealed.closing) == first


def test_a_member_refuses_a_group_below_its_minimum():
    with pytest.raises(GroupError, match="over 4 banks, where 5"):
        Group(4, minima=[5]).deal()


def test_a_member_masks_with_all_of_its_neighbours_or_not_at_all():
    group = Group(6).deal()
    whole = group.collector.delivery(group.names[0])
    all_but_one = Delivery(sum_id=whole.sum_id, envelopes=dict([*whole.envelopes.items()][1:]))
    with pytest.raises(GroupError, match="lacks some of its banks"):
        group.members[group.names[0]].mask(all_but_one, np.zeros(3))


@pytest.mark.parametrize("padding", [[], ["nobody"], ["bank-000"]])
@pytest.mark.parametrize("neighbours", [4, MAX_NEIGHBOURS])
def test_no_member_unmasks_a_sum_that_lacks_a_bank(neighbours, padding):
    group = Group(9, neighbours=neighbours).deal()
    closing = group.seal(stayed := group.names[:-1]).closing
    for name in stayed:
        with pytest.raises(GroupError, match="lacks some of its banks"):
            group.members[name].reveal(closing.changed(survivors=stayed + padding))


def test_calling_a_missing_bank_a_survivor_opens_nothing():
    group = Group(6).deal()
    sealed = group.seal(stayed := group.names[:-1])
    sealed = sealed.changed(closing=sealed.closing.changed(survivors=group.names))
    with pytest.raises(NumbersError, match="masks do not cancel"):
        sealed.open(group.reveal(sealed, stayed))


def test_one_set_of_masks_hides_one_vector_only():
    group = Group(3).deal()
    name = group.names[0]
    assert group.masked(name) == group.masked(name)
    group.vectors[name] = group.vectors[name] + 1
    with pytest.raises(GroupError, match="second vector"):
        group.masked(name)


def test_a_round_is_unmasked_over_one_set_of_banks_only():
    group = Group(6).deal()
    group.reveal(group.seal(topic="round 1"))
    group.begin()
    group.reveal(group.deal().seal(topic="round 1"))
    del group.members[group.names.pop()]
    group.begin()
    with pytest.raises(GroupError, match="second set of banks"):
        group.reveal(group.deal().seal(topic="round 1"))


def test_an_envelope_opens_only_for_its_own_sender_and_sum():
    group = Group(3).deal()
    name, *peers = group.names
    old = group.collector.delivery(name)
    swapped = dict(zip(old.envelopes, reversed(old.envelopes.values()), strict=True))
    with pytest.raises(UnreadableError, match="does not open"):
        group.members[name].mask(Delivery(sum_id=old.sum_id, envelopes=swapped), np.zeros(3))
    group.begin()
    fresh = group.deal().collector.delivery(name)
    replayed = fresh.envelopes | {peers[0]: old.envelopes[peers[0]]}
    with pytest.raises(UnreadableError, match="does not open"):
        group.members[name].mask(Delivery(sum_id=fresh.sum_id, envelopes=replayed), np.zeros(3))


def test_a_wrong_share_is_an_error_and_never_a_wrong_sum():
    group = Group(3).deal()
    revealed = group.reveal(sealed := group.seal())
    for name, reply in revealed.items():
        revealed[name] = Revealed(shares=reply.shares | {group.names[0]: shamir.new_secret()})
    with pytest.raises(NumbersError, match="masks do not cancel"):
        sealed.open(revealed)
