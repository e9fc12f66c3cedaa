"""The operator's folder: the authority, the server's kit, and a kit for each bank."""

import logging
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from cryptography import x509

from qfraud.core.errors import InputError
from qfraud.core.process import sole_use_of
from qfraud.federation import kits
from qfraud_server.provision import certificates
from qfraud_server.provision.settings import ProvisionSettings
from qfraud_server.provision.signing import Signer
from qfraud_server.settings import MAX_CLIENTS

log = logging.getLogger(__name__)

_LOOPBACK = ("localhost", "127.0.0.1")


def kit_folder(root: Path, name: str) -> Path:
    """The folder of a client's kit. The name is escaped, so that it cannot act as a path."""
    letters = (c if c.isalnum() or c == " " else quote(c, safe="") for c in kits.check_name(name))
    return root / "clients" / "".join(letters)


def provision(root: Path, wanted: ProvisionSettings) -> kits.ServerCard:
    """Keep what exists and add what is missing. A wrong request changes nothing."""
    for name in (*wanted.client, *wanted.replace):
        kits.check_name(name)
    hosts = [str(certificates.host_entry(host).value) for host in wanted.host]
    offers = [kits.ClientCard.read(Path(path)) for path in wanted.admit]
    card_path = root / "server" / kits.CARD
    if (root / kits.CARD).exists():
        raise InputError(f"{root} is a single kit; name the folder that holds them all")
    if not card_path.exists() and (offers or wanted.revoke or wanted.replace or wanted.renew):
        raise InputError(f"{root} holds no deployment yet; make one with --host and --client")

    with sole_use_of(root):
        card = kits.ServerCard.read(card_path) if card_path.exists() else kits.ServerCard()
        clients, revoked = dict(card.clients), dict(card.revoked)
        for name in (*wanted.revoke, *wanted.replace):
            if name in clients:
                revoked[clients.pop(name)] = name
            elif name not in revoked.values():
                raise InputError(f"there is no client {name!r} in {root}")
        kept = dict(clients)
        for offer in offers:
            _admit(offer, clients, revoked)
        known = {*clients, *revoked.values()}
        unknown = [name for name in wanted.client if name not in known]
        fresh = list(dict.fromkeys([*unknown, *wanted.replace]))
        _check_names([*clients, *fresh])
        signer = Signer(root, card)
        signer.check(kept, [*(clients.keys() - kept.keys()), *fresh])

        authority = _certify_server(root, hosts, wanted.renew)
        for name in fresh:
            if name in wanted.replace:
                (kit_folder(root, name) / kits.KEY).unlink(missing_ok=True)
            _admit(make_client_kit(kit_folder(root, name), name, authority), clients, revoked)
        for name in wanted.client:
            if name not in clients:
                log.warning("%s stays revoked; --replace would give it a new key", name)
            elif not (kit_folder(root, name) / kits.KEY).exists():
                log.info("%s keeps its key, which is not here; --replace would make another", name)
        changed = kits.ServerCard(
            clients=clients, revoked=revoked, roster=signer.roster_of(clients)
        )
        if changed.changed(format_version=card.format_version) != card or not card_path.exists():
            changed.write(card_path)
    return changed


def make_own_kit(folder: Path, name: str, authority_path: Path) -> kits.ClientCard:
    """Make a kit at the bank itself, so that its private key never leaves the bank."""
    kits.check_name(name)
    authority = kits.read_certificate(authority_path)
    if authority.issuer != authority.subject:
        raise InputError(f"{authority_path} is not an authority's certificate; ask for ca.pem")
    card_path = folder / kits.CARD
    if card_path.exists() and (owner := kits.ClientCard.read(card_path).name) != name:
        raise InputError(f"{folder} is the kit of {owner!r}; choose another folder")
    with sole_use_of(folder):
        return make_client_kit(folder, name, authority)


def make_client_kit(folder: Path, name: str, authority: x509.Certificate) -> kits.ClientCard:
    folder.mkdir(parents=True, exist_ok=True)
    key = certificates.key_at(folder / kits.KEY)
    certificates.write_certificate(folder / kits.AUTHORITY, authority)
    card = kits.ClientCard(name=name, public_key=kits.public_text(key.public_key()))
    card.write(folder / kits.CARD)
    return card


def _admit(offer: kits.ClientCard, clients: dict[str, str], revoked: dict[str, str]) -> None:
    name, key = offer.name, offer.public_key
    if key in revoked:
        raise InputError(f"the key that {name!r} offers is revoked; it needs a new one")
    if clients.get(name, key) != key:
        raise InputError(f"{name!r} has another key already; revoke that one first")
    if owners := [other for other, held in clients.items() if held == key and other != name]:
        raise InputError(f"the key that {name!r} offers belongs to {owners[0]!r}")
    clients[name] = key


def _check_names(names: Sequence[str]) -> None:
    if len(names) > MAX_CLIENTS:
        raise InputError(f"that makes {len(names):,} clients; the limit is {MAX_CLIENTS:,}")
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(name.casefold(), name) != name:
            raise InputError(f"the names {seen[name.casefold()]!r} and {name!r} are too alike")


def _certify_server(root: Path, hosts: Sequence[str], renew: bool) -> x509.Certificate:
    """Certify the server if needed, and return the authority."""
    server, vault = root / "server", root / "authority"
    path, public_copy = server / kits.CERTIFICATE, server / kits.AUTHORITY
    before = certificates.hosts_of(kits.read_certificate(path)) if path.exists() else []
    hosts = list(dict.fromkeys([*before, *hosts])) or _LOOPBACK
    if hosts == before and not renew and (server / kits.KEY).exists():
        return kits.read_certificate(public_copy)

    if not public_copy.exists() and not (vault / kits.AUTHORITY).exists():
        vault.mkdir(mode=0o700, exist_ok=True)
        made = certificates.authority_certificate(certificates.key_at(vault / kits.KEY))
        certificates.write_certificate(vault / kits.AUTHORITY, made)
    if not (vault / kits.KEY).exists():
        raise InputError(f"a new certificate needs the authority's key; put {vault} back first")
    authority = kits.read_certificate(vault / kits.AUTHORITY)
    if public_copy.exists() and kits.read_certificate(public_copy) != authority:
        raise InputError(f"{vault} is not the authority that made {server}")
    server.mkdir(exist_ok=True)
    certificates.write_certificate(public_copy, authority)
    key = certificates.key_at(server / kits.KEY).public_key()
    authority_key = kits.read_private_key(vault / kits.KEY)
    certificate = certificates.server_certificate(key, hosts, authority, authority_key)
    certificates.write_certificate(path, certificate)
    if before:
        log.info("The server has a new certificate, which it takes up at its next start")
    return authority
