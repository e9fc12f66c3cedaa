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
from qfraud.privacy.secure_aggregation import MAX_NEIGHBOURS, SMALLEST_GROUP, shamir, steps
from qfraud.privacy.secure_aggregation.circle import Circle
from qfraud.privacy.secure_aggregation.fixed_point import FixedPoint, Words
from qfraud.privacy.secure_aggregation.keys import Channel, KeyPair, derived_key

_ONE = FixedPoint.of(np.ones(1))
_LAYOUT = struct.Struct("<32s32s2s32s")
_HELD_IN_FORMAT_1 = struct.Struct("<64x32s2x")  # a whole envelope, with the seed's share in it


class _Contents(NamedTuple):
    """An envelope's contents."""

    mask_key: bytes
    seed_share: bytes
    size_classes: bytes
    pad_secret: bytes


class _Session(steps.Step):
    model_config = ConfigDict(frozen=False)

    invitation: steps.Invitation
    mask_secret: bytes
    seed: bytes
    held: dict[str, bytes]  # this member's share of each owner's seed
    masked: bytes | None = None  # a digest of the one vector that these masks have hidden
    topic: str | None = None
    survivors: list[str] | None = None
    pad_secret: bytes = b""
    pad: bytes | None = None  # the key from which a padded sum's pads come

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

    def deal(self, invitation: steps.Invitation, size_classes: bytes = b"") -> steps.Dealt:
        """`size_classes` goes into the envelopes, where the server cannot read or change it."""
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
        held, invitation = {name: shares.pop(name)}, invitation.changed(signatures={})
        session = _Session(invitation=invitation, mask_secret=mask_secret, seed=seed, held=held)
        session.pad_secret = shamir.new_secret()
        self._secrets.session = session
        self._keep(self._secrets)
        address = _addresses(invitation)
        envelopes = {}
        for peer, share in shares.items():
            content = _LAYOUT.pack(mask_key, share, size_classes, session.pad_secret)
            envelopes[peer] = self._channel(invitation.keys[peer]).seal(
                content, address(name, peer)
            )
        return steps.Dealt(envelopes=envelopes)

    def size_classes(self, delivery: steps.Delivery) -> list[bytes]:
        """What each neighbour has dealt with its share."""
        opened = self._opened(self._session_of(delivery).invitation, delivery)
        return [contents.size_classes for contents in opened.values()]

    def mask(self, delivery: steps.Delivery, values: Floats, topic: str | None = None) -> bytes:
        """Two sums in a row with the same `topic` are unmasked only over the same survivors."""
        return self._masked(delivery, FixedPoint.of(values), topic)

    def mask_and_pad(self, delivery: steps.Delivery, words: Words) -> bytes:
        """For a sum of whole numbers, two to each of its numbers. No word's sum may overflow."""
        session = self._session_of(delivery)
        opened, circle = self._opened(session.invitation, delivery), session.invitation.circle
        secrets = {peer: got.pad_secret for peer, got in opened.items()}
        secrets[self._name] = session.pad_secret
        if secrets.keys() != {*circle}:
            raise GroupError("a padded sum needs an envelope from each of its banks")
        session.pad = derived_key(b"".join(secrets[name] for name in circle), b"qfraud pad")
        vector = FixedPoint(words.reshape(2, -1).copy())
        # Each adds a pad, or a server could ask the only one that does for something else.
        vector.mask(add=[derived_key(session.pad, self._name.encode())])
        return self._masked(delivery, vector, None)

    def without_pad(self, padded: steps.Padded, size: int) -> Words:
        session = self._secrets.session
        if session is None or session.invitation.sum_id != padded.sum_id or not session.pad:
            raise GroupError("this bank has no pad for that sum")
        total = FixedPoint.from_bytes(padded.total, size)
        names = session.invitation.circle
        total.mask(subtract=[derived_key(session.pad, name.encode()) for name in names])
        session.pad = None  # a server that could try altered sums would learn from the replies
        self._keep(self._secrets)
        return total.words.ravel()

    def _masked(self, delivery: steps.Delivery, vector: FixedPoint, topic: str | None) -> bytes:
        session, name = self._session_of(delivery), self._name
        opened = self._opened(session.invitation, delivery)
        # The 1 at the end adds up to the number of members, unless the unmasking went wrong.
        vector = vector.joined(_ONE)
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
