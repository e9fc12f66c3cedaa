"""The keys that may join."""

import logging
import threading
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.federation import kits, signatures

log = logging.getLogger(__name__)


class Members:
    """The allowed and the revoked keys, as one reading of the kit gave them."""

    def __init__(self, kit: Path) -> None:
        card = kits.ServerCard.read(kit / kits.CARD)
        self.revoked, self.signed = card.revoked, card.roster
        authority = kit / kits.AUTHORITY
        if card.roster and not signatures.is_signed_by(
            kits.read_certificate(authority), card.roster
        ):
            raise InputError(f"the roster in {kit / kits.CARD} is not signed by {authority}")
        self.by_key = {
            pem: (name, kits.read_public_key(pem))
            for name, pem in card.clients.items()
            if pem not in card.revoked
        }
        self.names = {name for name, _ in self.by_key.values()}


class Roster:
    """Gives the current `Members`, and reads them again whenever the server's kit changes."""

    def __init__(self, kit: Path) -> None:
        self._path, self._lock = kit / kits.CARD, threading.Lock()
        self._stamp = self._look()
        self._members = Members(kit)

    def current(self) -> Members:
        with self._lock:
            if (stamp := self._look()) != self._stamp:
                self._stamp = stamp
                self._reload()
            return self._members

    def _look(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _reload(self) -> None:
        try:
            members = Members(self._path.parent)
        except InputError as error:
            log.warning("The list of clients stays as it was: %s", error)
            return
        for name in sorted(members.names ^ self._members.names):
            log.info("%s is %s", name, "now allowed" if name in members.names else "revoked")
        self._members = members
