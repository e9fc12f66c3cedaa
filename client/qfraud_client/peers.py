"""Whom a bank is summed with. It takes the authority's word for that, and never the server's."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from cryptography import x509
from pydantic import BaseModel, Field

from qfraud.core.failures import GroupError
from qfraud.core.files import PRIVATE_MODE, write_atomically
from qfraud.data.names import listed
from qfraud.federation import kits, signatures
from qfraud.privacy.secure_aggregation.steps import Greeting, Invitation
from qfraud_client.audit import note_peers
from qfraud_client.records import read_record
from qfraud_client.state import writing_to

log = logging.getLogger(__name__)

PEERS_FILE_NAME = "peers.json"


class _Known(BaseModel):
    format_version: Literal[1] = 1
    rosters: dict[str, kits.SignedRoster] = Field(default_factory=dict)  # each authority's newest
    peers: dict[str, str | None] = Field(default_factory=dict)  # as last in the audit log


class Peers:
    """Tells the bank who its peers are. With no kit, as on upstream Flower, it can check none."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder
        remedy = "move it away, and ask the operator for the roster's serial number"
        self._known = read_record(folder / PEERS_FILE_NAME, _Known, remedy)
        self._printed: dict[str, str | None] = {}

    def greeting(self, greeting: Greeting, roster: kits.SignedRoster | None) -> Greeting:
        """Take in the server's roster, and return the greeting to send."""
        return greeting

    def check(self, invitation: Invitation) -> None:
        """Raise if the bank must not join this circle."""

    def note(self, circle: Sequence[str]) -> None:
        """Print the peers and write them to the audit log, if they have changed."""
        roster, prints = self._roster(), self._fingerprints()
        peers = {name: prints.get(name) for name in circle if name != self._name}
        if peers != self._known.peers:
            note_peers(self._folder, peers, roster.serial if roster else None)
            self._keep(peers=peers)
        if peers == self._printed:
            return
        source = f"roster {roster.serial}" if roster else "the server's word alone"
        log.info("%s is summed with %d other banks, by %s", self._name, len(peers), source)
        for name in sorted(self._printed.keys() - peers.keys()):
            log.info("  no longer %s", name)
        for name, fingerprint in sorted(peers.items() - self._printed.items()):
            log.info("  %s", f"{name}={fingerprint}" if fingerprint else name)
        self._printed = peers

    def _roster(self) -> kits.SignedRoster | None:
        return None

    def _fingerprints(self) -> Mapping[str, str]:
        return {}

    def _keep(self, **changes: object) -> None:
        known = self._known.model_copy(update=changes)
        with writing_to(self._folder):
            content = known.model_dump_json().encode()
            write_atomically(self._folder / PEERS_FILE_NAME, content, PRIVATE_MODE)
        self._known = known


class VerifiedPeers(Peers):
    """Accepts only banks on the newest roster seen and, if there are `pins`, only those."""

    def __init__(self, kit: kits.ClientKit, folder: Path, pins: Mapping[str, str]) -> None:
        super().__init__(kit.name, folder)
        self._key, self._pins = kit.key, pins
        self._authority = x509.load_pem_x509_certificate(kit.authority.encode())
        self._authority_id = kits.fingerprint(kit.authority)
        self._prints: dict[str, str] = {}

    def greeting(self, greeting: Greeting, roster: kits.SignedRoster | None) -> Greeting:
        if roster is None:
            raise GroupError("the server has no signed roster; its operator must provision again")
        if roster != (seen := self._roster()):
            if not signatures.is_signed_by(self._authority, roster):
                raise GroupError("the server's roster is not signed by the authority in this kit")
            if seen and roster.serial <= seen.serial:
                raise GroupError(
                    f"the server offers roster {roster.serial} in place of roster {seen.serial}, "
                    "which this bank has seen. It may hold revoked keys; tell the operator"
                )
            self._keep(rosters=self._known.rosters | {self._authority_id: roster})
            self._prints = {}
        if roster.banks.get(self._name) != kits.public_text(self._key.public_key()):
            raise GroupError(f"this bank's key is not on the server's roster {roster.serial}")
        return signatures.sign_greeting(self._name, greeting, self._key)

    def check(self, invitation: Invitation) -> None:
        if (roster := self._roster()) is None:
            raise GroupError("the server asks for a sum, and has shown no signed roster")
        if unknown := [name for name in invitation.circle if name not in roster.banks]:
            raise GroupError(f"the sum has {listed(unknown)}, which roster {roster.serial} lacks")
        for name, key in invitation.keys.items():
            if not signatures.vouches_for(roster, name, key, invitation.signatures.get(name, b"")):
                raise GroupError(f"the server gives a key for {name!r} that it has not signed")
        if self._pins:
            prints, others = self._fingerprints(), set(invitation.circle) - {self._name}
            if odd := [
                f"{n}={prints[n]}" for n in sorted(others) if self._pins.get(n) != prints[n]
            ]:
                raise GroupError(f"the sum has {listed(odd)}, which no --peer names")

    def _roster(self) -> kits.SignedRoster | None:
        return self._known.rosters.get(self._authority_id)

    def _fingerprints(self) -> Mapping[str, str]:
        if not self._prints and (roster := self._roster()):
            self._prints = {name: kits.fingerprint(key) for name, key in roster.banks.items()}
        return self._prints
