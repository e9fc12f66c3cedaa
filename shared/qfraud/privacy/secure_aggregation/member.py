"""A bank's side of secure aggregation."""

import hashlib
import json
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field

from qfraud.core.arrays import Floats
from qfraud.core.failures import GroupError, UnreadableError
from qfraud.privacy.secure_aggregation import SMALLEST_GROUP, shamir, steps
from qfraud.privacy.secure_aggregation.circle import MAX_NEIGHBOURS, Circle
from qfraud.privacy.secure_aggregation.fixed_point import FixedPoint
from qfraud.privacy.secure_aggregation.keys import Channel, KeyPair

_LAYOUT = struct.Struct("<32s32s32sH")


class _Contents(NamedTuple):
    """An envelope's contents. `min_group` is here because the holders reveal the owner's seed."""

    mask_key: bytes
    key_share: bytes
    seed_share: bytes
    min_group: int


class _Session(steps.Step):
    model_config = ConfigDict(frozen=False)

    invitation: steps.Invitation
    mask_secret: bytes
    seed: bytes
    held: dict[str, bytes]  # the contents of each owner's envelope
    masked: bytes | None = None  # a digest of the one vector that these masks have hidden
    topic: str | None = None
    survivors: list[str] | None = None


class Secrets(steps.Step):
    """What a member must still know after a restart."""

    model_config = ConfigDict(frozen=False)

    format_version: Literal[1] = 1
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
        self._secrets = secrets or Secrets()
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
        _require(len(circle.names), self._min_group)
        if name not in circle.names or set(invitation.keys) != set(circle.holders(name)):
            raise UnreadableError("the invitation does not fit its own circle")
        if invitation.keys[name] != self._keys.public:
            raise GroupError("the server has a key that this bank no longer uses")
        mask_secret, seed = shamir.new_secret(), shamir.new_secret()
        mask_key, holders = KeyPair(mask_secret).public, circle.holders(name)
        points = [circle.point(holder, name) for holder in holders]
        shares = (shamir.split(secret, points, circle.threshold) for secret in (mask_secret, seed))
        contents = {
            holder: _LAYOUT.pack(mask_key, key_share, seed_share, self._min_group)
            for holder, key_share, seed_share in zip(holders, *shares, strict=True)
        }
        held = {name: contents.pop(name)}
        session = _Session(invitation=invitation, mask_secret=mask_secret, seed=seed, held=held)
        self._secrets.session = session
        self._keep(self._secrets)
        address = _addresses(invitation)
        envelopes = {
            holder: self._channel(invitation.keys[holder]).seal(content, address(name, holder))
            for holder, content in contents.items()
        }
        return steps.Dealt(mask_key=mask_key, min_group=self._min_group, envelopes=envelopes)

    def mask(self, delivery: steps.Delivery, values: Floats, topic: str | None = None) -> bytes:
        """Two sums in a row with the same `topic` are unmasked only over the same survivors."""
        session, name = self._secrets.session, self._name
        if session is None or session.invitation.sum_id != delivery.sum_id or session.survivors:
            raise GroupError("this bank has no masks for the sum that is asked for")
        invitation, peers = session.invitation, sorted(delivery.envelopes)
        circle = self._circle(invitation.circle)
        if not set(peers) <= set(circle.neighbours(name)):
            raise UnreadableError("an envelope is not from a neighbour")
        _require(1 + len(peers), circle.threshold)
        # The 1 at the end adds up to the number of survivors, unless the unmasking went wrong.
        vector = FixedPoint.of(np.append(values, 1.0))
        address, held = _addresses(invitation), {name: session.held[name]}
        for peer, envelope in delivery.envelopes.items():
            held[peer] = self._channel(invitation.keys[peer]).open(envelope, address(peer, name))
            if len(held[peer]) != _LAYOUT.size:
                raise UnreadableError("an envelope holds no shares")
        digest = hashlib.sha256(json.dumps([topic, peers]).encode())
        digest.update(vector.words.data)
        if session.masked not in (None, digest.digest()):
            raise GroupError("the server asks for a second vector under the same masks")
        mask_keys = KeyPair(session.mask_secret)
        keys = {peer: mask_keys.shared_with(_contents(held[peer]).mask_key) for peer in peers}
        vector.mask(
            add=[session.seed, *(key for peer, key in keys.items() if name < peer)],
            subtract=[key for peer, key in keys.items() if peer < name],
        )
        session.held, session.masked, session.topic = held, digest.digest(), topic
        self._keep(self._secrets)
        return vector.to_bytes()

    def reveal(self, closing: steps.Closing) -> steps.Revealed:
        secrets, session = self._secrets, self._secrets.session
        if session is None or session.invitation.sum_id != closing.sum_id or not session.masked:
            return steps.Revealed(shares={})
        circle = self._circle(session.invitation.circle)
        survivors = set(closing.survivors).intersection(circle.names)
        if session.survivors not in (None, sorted(survivors)):
            raise GroupError("the server names other survivors, which would reveal both secrets")
        repeated = session.topic is not None and session.topic == secrets.last_topic
        if repeated and sorted(survivors) != secrets.last_survivors:
            raise GroupError("the server asks for one round's sum over a second set of banks")
        held = {owner: _contents(content) for owner, content in session.held.items()}
        not_masked_with = (survivors - held.keys()) & session.invitation.keys.keys()
        if self._name not in survivors or not_masked_with:
            raise GroupError("the survivors are not those that this bank masked with")
        near = survivors & held.keys()
        _require(len(near), circle.threshold)
        _require(len(survivors), max(held[owner].min_group for owner in near))
        session.survivors, session.mask_secret, session.seed = sorted(survivors), b"", b""
        if session.topic is not None:
            secrets.last_topic, secrets.last_survivors = session.topic, session.survivors
        self._keep(secrets)
        shares = {o: got.seed_share if o in near else got.key_share for o, got in held.items()}
        return steps.Revealed(shares=shares)


def _contents(packed: bytes) -> _Contents:
    return _Contents(*_LAYOUT.unpack(packed))


def _addresses(invitation: steps.Invitation) -> Callable[[str, str], bytes]:
    """An envelope opens only for its sum, its sender and its receiver, in the same circle."""
    agreed = hashlib.sha256(json.dumps([invitation.sum_id, invitation.circle]).encode()).digest()
    return lambda sender, receiver: agreed + f"{len(sender)}:{sender}{receiver}".encode()


def _require(members: int, fewest: int) -> None:
    if members < fewest:
        raise GroupError(f"the server asks for a sum over {members} banks, where {fewest} must be")
