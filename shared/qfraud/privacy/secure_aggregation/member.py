"""A bank's side of secure aggregation."""

import hashlib
import json
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, field_validator

from qfraud.core.arrays import Floats
from qfraud.core.failures import GroupError, UnreadableError
from qfraud.privacy.secure_aggregation import SMALLEST_GROUP, shamir, steps
from qfraud.privacy.secure_aggregation.circle import MAX_NEIGHBOURS, Circle
from qfraud.privacy.secure_aggregation.fixed_point import FixedPoint
from qfraud.privacy.secure_aggregation.keys import Channel, KeyPair

_LAYOUT = struct.Struct("<32s32s")
_HELD_IN_FORMAT_1 = struct.Struct("<64x32s2x")  # a whole envelope, with the seed's share in it


class _Contents(NamedTuple):
    """An envelope's contents."""

    mask_key: bytes
    seed_share: bytes


class _Session(steps.Step):
    model_config = ConfigDict(frozen=False)

    invitation: steps.Invitation
    mask_secret: bytes
    seed: bytes
    held: dict[str, bytes]  # this member's share of each owner's seed
    masked: bytes | None = None  # a digest of the one vector that these masks have hidden
    topic: str | None = None
    survivors: list[str] | None = None

    @field_validator("held")
    @classmethod
    def _shares_alone(cls, held: dict[str, bytes]) -> dict[str, bytes]:
        old = _HELD_IN_FORMAT_1
        return {o: old.unpack(got)[0] if len(got) == old.size else got for o, got in held.items()}


class Secrets(steps.Step):
    """What a member must still know after a restart."""

    model_config = ConfigDict(frozen=False)

    format_version: Literal[1, 2] = 2
    channel_secret: bytes = Field(default_factory=shamir.new_secret)
    session: _Session | None = None
    last_topic: str | None = None
    last_survivors: list[str] = Field(default_factory=list)


class Member:
    """One bank in the protocol. It checks each step itself, whatever the server asks.

    `keep` stores the secrets, and is called before each reply that depends on them.
    """

    def __init__(
        self,
        name: str,
        min_group: int = SMALLEST_GROUP,
        secrets: Secrets | None = None,
        keep: Callable[[Secrets], None] = lambda secrets: None,
        neighbours: int = MAX_NEIGHBOURS,
    ) -> None:
        self._name, self._min_group, self._keep = name, min_group, keep
        self._secrets = (secrets or Secrets()).changed(format_version=2)
        self._circle = partial(Circle, neighbours=neighbours)
        self._keys = KeyPair(self._secrets.channel_secret)
        self._channel = lru_cache(maxsize=4 * neighbours)(partial(Channel, self._keys))

    def greet(self) -> steps.Greeting:
        self._keep(self._secrets)
        return steps.Greeting(key=self._keys.public)

    def group(self) -> tuple[str, ...]:
        """The members of the sum in progress, in order of name."""
        session = self._secrets.session
        return tuple(sorted(session.invitation.circle)) if session else ()

    def deal(self, invitation: steps.Invitation) -> steps.Dealt:
        circle, name = self._circle(invitation.circle), self._name
        if len(circle.names) < self._min_group:
            raise GroupError(
                f"the server asks for a sum over {len(circle.names)} banks, "
                f"where {self._min_group} must be"
            )
        if name not in circle.names or set(invitation.keys) != set(circle.holders(name)):
            raise UnreadableError("the invitation does not fit its own circle")
        if invitation.keys[name] != self._keys.public:
            raise GroupError("the server has a key that this bank no longer uses")
        mask_secret, seed = shamir.new_secret(), shamir.new_secret()
        mask_key, holders = KeyPair(mask_secret).public, circle.holders(name)
        points = [circle.point(holder, name) for holder in holders]
        shares = dict(zip(holders, shamir.split(seed, points, circle.threshold), strict=True))
        held = {name: shares.pop(name)}
        session = _Session(invitation=invitation, mask_secret=mask_secret, seed=seed, held=held)
        self._secrets.session = session
        self._keep(self._secrets)
        address = _addresses(invitation)
        envelopes = {}
        for peer, share in shares.items():
            channel = self._channel(invitation.keys[peer])
            envelopes[peer] = channel.seal(_LAYOUT.pack(mask_key, share), address(name, peer))
        return steps.Dealt(envelopes=envelopes)

    def mask(self, delivery: steps.Delivery, values: Floats, topic: str | None = None) -> bytes:
        """Two sums in a row with the same `topic` are unmasked only over the same survivors."""
        session, name = self._session_of(delivery), self._name
        opened = self._opened(session.invitation, delivery)
        # The 1 at the end adds up to the number of members, unless the unmasking went wrong.
        vector = FixedPoint.of(np.append(values, 1.0))
        digest = hashlib.sha256(json.dumps(topic).encode())
        for peer in sorted(opened):
            digest.update(opened[peer].mask_key)
        digest.update(vector.words.data)
        if session.masked not in (None, digest.digest()):
            raise GroupError("the server asks for a second vector under the same masks")
        mask_keys = KeyPair(session.mask_secret)
        keys = {peer: mask_keys.shared_with(got.mask_key) for peer, got in opened.items()}
        vector.mask(
            add=[session.seed, *(key for peer, key in keys.items() if name < peer)],
            subtract=[key for peer, key in keys.items() if peer < name],
        )
        session.held |= {peer: got.seed_share for peer, got in opened.items()}
        session.masked, session.topic = digest.digest(), topic
        self._keep(self._secrets)
        return vector.to_bytes()

    def reveal(self, closing: steps.Closing) -> steps.Revealed:
        secrets, session = self._secrets, self._secrets.session
        if session is None or session.invitation.sum_id != closing.sum_id or not session.masked:
            return steps.Revealed(shares={})
        survivors = sorted(session.invitation.circle)
        if sorted(closing.survivors) != survivors:
            raise GroupError("the server asks to unmask a sum that lacks some of its banks")
        repeated = session.topic is not None and session.topic == secrets.last_topic
        if repeated and survivors != secrets.last_survivors:
            raise GroupError("the server asks for one round's sum over a second set of banks")
        session.survivors, session.mask_secret, session.seed = survivors, b"", b""
        if session.topic is not None:
            secrets.last_topic, secrets.last_survivors = session.topic, survivors
        self._keep(secrets)
        return steps.Revealed(shares=session.held)

    def _session_of(self, delivery: steps.Delivery) -> _Session:
        session = self._secrets.session
        if session is None or session.invitation.sum_id != delivery.sum_id or session.survivors:
            raise GroupError("this bank has no masks for the sum that is asked for")
        return session

    def _opened(
        self, invitation: steps.Invitation, delivery: steps.Delivery
    ) -> dict[str, _Contents]:
        if delivery.envelopes.keys() != invitation.keys.keys() - {self._name}:
            raise GroupError("the server asks for a sum that lacks some of its banks")
        address, opened = _addresses(invitation), {}
        for peer, envelope in delivery.envelopes.items():
            content = self._channel(invitation.keys[peer]).open(envelope, address(peer, self._name))
            if len(content) != _LAYOUT.size:
                raise UnreadableError("an envelope holds no shares")
            opened[peer] = _Contents(*_LAYOUT.unpack(content))
        return opened


def _addresses(invitation: steps.Invitation) -> Callable[[str, str], bytes]:
    """An envelope opens only for its sum, its sender and its receiver, in the same circle."""
    agreed = hashlib.sha256(json.dumps([invitation.sum_id, invitation.circle]).encode()).digest()
    return lambda sender, receiver: agreed + f"{len(sender)}:{sender}{receiver}".encode()
