"""The authority's signature on the roster."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.federation import kits, signatures

log = logging.getLogger(__name__)

RECORD = "roster.json"


class Signer:
    """Signs the roster of the deployment in `root`, if the authority's key is there.

    The server's kit may have come back from a machine that someone has got into. So the
    authority keeps its own record of the last roster, and adds only banks that the operator names.
    """

    def __init__(self, root: Path, card: kits.ServerCard) -> None:
        self._vault, self._card = root / "authority", card
        self._card_path = root / "server" / kits.CARD
        self._has_key = all((self._vault / name).exists() for name in (kits.KEY, kits.AUTHORITY))
        self._last = self._last_roster(root / "server") if self._has_key else card.roster

    def check(self, kept: Mapping[str, str], added: Collection[str]) -> None:
        """Raise unless the banks `kept` from the server's kit, and those `added`, can be signed."""
        if not self._has_key:
            if added and self._card_path.exists():
                raise InputError(f"the authority must sign a new key; put {self._vault} back first")
        elif self._last and (strangers := kept.items() - self._last.banks.items()):
            name, key = min(strangers)
            raise InputError(
                f"{self._card_path} allows {name!r} with the key {kits.fingerprint(key)}, which "
                "is not on the authority's last roster. Someone may have changed that file; "
                "--revoke that bank, or put the right file back"
            )

    def roster_of(self, clients: Mapping[str, str]) -> kits.SignedRoster | None:
        """Without the authority's key, the last one has to do."""
        last = self._last
        if last and last.banks == clients:
            return last
        if not self._has_key and self._card_path.exists():  # a first run has just made it
            state = "Banks still accept the revoked keys" if last else "The roster is not signed"
            log.warning("%s. Put %s back, and run qfraud provision again", state, self._vault)
            return last
        key = kits.read_private_key(self._vault / kits.KEY)
        roster = signatures.sign_roster(last.serial + 1 if last else 1, clients, key)
        kits.AuthorityCard(roster=roster).write(self._vault / RECORD)
        if self._card.clients and not last:
            log.warning("The roster is now signed. Check each fingerprint on it with its bank")
        return roster

    def _last_roster(self, server: Path) -> kits.SignedRoster | None:
        authority, record = (
            kits.read_certificate(self._vault / kits.AUTHORITY),
            self._vault / RECORD,
        )
        public_copy = server / kits.AUTHORITY
        if public_copy.exists() and kits.read_certificate(public_copy) != authority:
            raise InputError(f"{self._vault} is not the authority that made {server}")
        found = {record: kits.AuthorityCard.read(record).roster} if record.exists() else {}
        if self._card.roster:  # the later of the two, if the authority's folder is from a backup
            found[self._card_path] = self._card.roster
        for path, roster in found.items():
            if not signatures.is_signed_by(authority, roster):
                raise InputError(f"the authority has not signed the roster in {path}; restore it")
        return max(found.values(), key=lambda roster: roster.serial, default=None)
