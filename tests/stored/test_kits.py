"""Kits of format 1. The deployments' tests run a server and its clients with them."""

import hashlib
import re

import pytest
from cryptography import x509

from tests.stored.fresh_keys import REVOKED, write_kits
from tests.stored.samples import BANKS, command, read_json


@pytest.fixture
def kits(tmp_path):
    return write_kits(tmp_path / "kits", BANKS)


def contents(folder, pattern="*.*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern)}


def standings(capsys, kits, *options):
    """Each bank's verdict and fingerprint, as `provision` lists them."""
    assert command("provision", kits, *options) == 0
    rows = re.findall(r"(\S+) +(allowed|revoked) +(\S+)", capsys.readouterr().out)
    return {name: (verdict, fingerprint.replace("-", "")) for name, verdict, fingerprint in rows}


def test_listing_gives_the_known_fingerprints_and_only_signs_the_roster(kits, capsys):
    before, expected = contents(kits), {}
    for name in (*BANKS, REVOKED):
        key = read_json(kits / "clients" / name / "kit.json")["public_key"]
        verdict = "revoked" if name == REVOKED else "allowed"
        expected[name] = verdict, hashlib.sha256(key.encode()).hexdigest()[:32]
    assert standings(capsys, kits) == expected
    changed = {path for path, text in contents(kits).items() if before.get(path) != text}
    assert changed == {kits / "server" / "kit.json", kits / "authority" / "roster.json"}


def test_adding_and_renewing_keep_the_keys_and_the_revocation(kits, capsys):
    before, keys = standings(capsys, kits), contents(kits, "key.pem")
    authority = x509.load_pem_x509_certificate((kits / "server" / "ca.pem").read_bytes())
    old = (kits / "server" / "certificate.pem").read_bytes()
    after = standings(capsys, kits, "--client", "new", "--client", REVOKED, "--renew")
    assert after.pop("new")[0] == "allowed"
    assert after == before
    assert keys.items() <= contents(kits, "key.pem").items()
    renewed = (kits / "server" / "certificate.pem").read_bytes()
    assert renewed != old
    x509.load_pem_x509_certificate(renewed).verify_directly_issued_by(authority)


def test_a_banks_own_kit_is_admitted(kits, tmp_path, capsys):
    elsewhere = write_kits(tmp_path / "elsewhere", ["north"])
    card = elsewhere / "clients" / "north" / "kit.json"
    assert (
        standings(capsys, kits, "--admit", card)["north"] == standings(capsys, elsewhere)["north"]
    )
