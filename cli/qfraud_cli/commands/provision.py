"""Make the keys and certificates of a deployment, and change who may join it."""

import argparse
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud_cli import arguments, console
from qfraud_server.provision.settings import ProvisionSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the kits are kept")
    arguments.add_config(parser)
    arguments.add_settings(parser, "for the server's operator", ProvisionSettings)
    bank = parser.add_argument_group("for a bank that makes its own key, with DIR as its kit")
    bank.add_argument("--own-key", metavar="NAME", help="the bank's name")
    bank.add_argument("--ca", type=Path, metavar="FILE", help="the operator's server/ca.pem")


def run(given: argparse.Namespace) -> None:
    settings = arguments.read_settings(given, ProvisionSettings)
    if given.own_key is None and given.ca is None:
        _for_the_operator(given.folder, settings)
    elif given.own_key is None or given.ca is None or settings != ProvisionSettings():
        raise InputError("--own-key and --ca go together, and with no other option")
    else:
        _for_a_bank(given.folder, given.own_key, given.ca)


def _for_the_operator(root: Path, settings: ProvisionSettings) -> None:
    from qfraud.federation import kits
    from qfraud_server.provision.certificates import hosts_of
    from qfraud_server.provision.folder import provision

    card = provision(root, settings)
    certificate = kits.read_certificate(root / "server" / kits.CERTIFICATE)
    print(f"The server's kit is {root / 'server'}, and the banks' are in {root / 'clients'}.")
    print(f"Hosts: {', '.join(hosts_of(certificate))}")
    if card.roster:
        print(f"The authority has signed roster {card.roster.serial}.")
    print(f"The certificate is good until {certificate.not_valid_after_utc:%Y-%m-%d}.\n")
    rows = [["authority", "", _authority_fingerprint(root / "server")]]
    rows += [[name, "allowed", kits.fingerprint(key)] for name, key in sorted(card.clients.items())]
    rows += [[name, "revoked", kits.fingerprint(key)] for key, name in card.revoked.items()]
    console.print_table(rows)


def _for_a_bank(folder: Path, name: str, authority: Path) -> None:
    from qfraud.federation import kits
    from qfraud_server.provision.folder import make_own_kit

    card = make_own_kit(folder, name, authority)
    print(f"Send {folder / kits.CARD}, which holds no secret, to the server's operator.")
    print("Compare these fingerprints with theirs by another route:\n")
    bank = [name, kits.fingerprint(card.public_key)]
    console.print_table([["authority", _authority_fingerprint(folder)], bank])


def _authority_fingerprint(kit: Path) -> str:
    from qfraud.federation import kits

    return kits.fingerprint(kits.certificate_text(kits.read_certificate(kit / kits.AUTHORITY)))
