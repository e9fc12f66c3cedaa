"""The server's side of secure aggregation."""

import secrets
from collections.abc import Collection, Mapping

from pydantic import ConfigDict

from qfraud.core.failures import NumbersError, UnreadableError
from qfraud.privacy.secure_aggregation import MAX_NEIGHBOURS, shamir, steps
from qfraud.privacy.secure_aggregation.circle import Circle
from qfraud.privacy.secure_aggregation.fixed_point import FixedPoint


class Collector:
    """Runs the deal and mask steps of one sum. Until sealed, dropping it reveals nothing."""

    def __init__(
        self, greetings: Mapping[str, steps.Greeting], size: int, neighbours: int = MAX_NEIGHBOURS
    ) -> None:
        order = secrets.SystemRandom().sample(list(greetings), len(greetings))
        self._circle, self._neighbours = Circle(order, neighbours), neighbours
        self._greetings, self._size = greetings, size
        self._sum_id = secrets.token_hex(16)
        self._total = FixedPoint.zeros(size + 1)
        self._dealt: dict[str, steps.Dealt] = {}
        self._survivors: list[str] = []

    def invitation(self, name: str) -> steps.Invitation:
        near = {holder: self._greetings[holder] for holder in self._circle.holders(name)}
        return steps.Invitation(
            sum_id=self._sum_id,
            circle=self._circle.names,
            keys={holder: greeting.key for holder, greeting in near.items()},
            signatures={holder: greeting.signature for holder, greeting in near.items()},
        )

    def take_shares(self, name: str, dealt: steps.Dealt) -> None:
        if set(dealt.envelopes) != set(self._circle.neighbours(name)):
            raise UnreadableError("its envelopes are not those for its neighbours")
        self._dealt[name] = dealt

    def delivery(self, name: str) -> steps.Delivery:
        senders = self._circle.neighbours(name)
        envelopes = {peer: self._dealt[peer].envelopes[name] for peer in senders}
        return steps.Delivery(sum_id=self._sum_id, envelopes=envelopes)

    def take_vector(self, name: str, masked: bytes) -> None:
        self._total.add(FixedPoint.from_bytes(masked, self._size + 1))
        self._survivors.append(name)

    def seal(self) -> "Sealed":
        return Sealed(
            closing=steps.Closing(sum_id=self._sum_id, survivors=sorted(self._survivors)),
            circle=self._circle.names,
            neighbours=self._neighbours,
            total=self._total.to_bytes(),
            size=self._size,
        )


class Sealed(steps.Step):
    """A masked sum whose survivors are final. It holds no secret and no single vector."""

    model_config = ConfigDict(extra="ignore")  # a run store of version 1 also has the mask keys

    closing: steps.Closing
    circle: list[str]
    neighbours: int
    total: bytes
    size: int

    @property
    def is_whole(self) -> bool:
        """A run store of version 1 may hold a sum that is not, which no member would unmask."""
        return set(self.closing.survivors) == set(self.circle)

    def checked(self, name: str, revealed: steps.Revealed) -> steps.Revealed:
        owners = set(Circle(self.circle, self.neighbours).holders(name))
        whole = all(len(share) == shamir.BYTES for share in revealed.shares.values())
        if revealed.shares and not (whole and revealed.shares.keys() == owners):
            raise UnreadableError("its shares are not those that it was dealt")
        return revealed

    def can_open(self, holders: Collection[str]) -> bool:
        return Circle(self.circle, self.neighbours).can_recover(self.circle, holders)

    def open(self, revealed: Mapping[str, steps.Revealed]) -> FixedPoint:
        circle, seeds = Circle(self.circle, self.neighbours), []
        for owner in self.circle:
            holders = [h for h in circle.holders(owner) if h in revealed][: circle.threshold]
            shares = {circle.point(h, owner): revealed[h].shares[owner] for h in holders}
            seeds.append(shamir.combine(shares))
        total = FixedPoint.from_bytes(self.total, self.size + 1)
        total.mask(subtract=seeds)
        if FixedPoint(total.words[:, -1:]).values()[0] != len(self.circle):
            raise NumbersError("the masks do not cancel, so a bank sent a wrong share or mask")
        return FixedPoint(total.words[:, :-1])
