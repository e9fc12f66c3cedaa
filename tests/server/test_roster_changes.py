"""Signing the roster: what needs the authority, what it will sign, and changes during a run."""

import json
import shutil

import pytest

from qfraud.federation import kits, signatures
from qfraud_cli.main import main
from tests.stored.fresh_keys import write_kits
from tests.support.deployment import await_round


def command(*arguments):
    return main(list(map(str, arguments)))


def card_of(root):
    return kits.ServerCard.read(root / "server" / kits.CARD)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture
def root(tmp_path):
    assert command("provision", tmp_path / "kits", *(f"--client={name}" for name in "abc")) == 0
    return tmp_path / "kits"


def test_a_kit_of_format_1_is_signed_by_provisioning_again(tmp_path, capsys):
    root = write_kits(tmp_path / "kits", ["a", "b", "c"])
    banks = contents(root / "clients")
    server = "server", "--kit", root / "server", "--out", tmp_path / "run", "--no-dashboard"
    assert command(*server, "--listen", "127.0.0.1:0", "--join-wait", 0, "--patience", 0) == 2
    assert "qfraud provision DIR once more" in capsys.readouterr().err
    shutil.move(root / "authority", tmp_path / "safe")
    assert command("provision", root) == 0
    assert "The roster is not signed" in capsys.readouterr().err
    shutil.move(tmp_path / "safe", root / "authority")
    assert command("provision", root) == 0
    roster, authority = card_of(root).roster, root / "clients" / "a" / kits.AUTHORITY
    assert signatures.is_signed_by(kits.read_certificate(authority), roster)
    assert (roster.serial, set(roster.banks)) == (1, {"a", "b", "c"})
    assert contents(root / "clients") == banks


def test_without_the_authority_a_bank_can_be_shut_out_but_not_let_in(root, tmp_path, capsys):
    shutil.move(root / "authority", tmp_path / "safe")
    before = contents(root)
    for change in ("--client=d", "--replace=a"):
        assert command("provision", root, change) == 2
        assert "must sign a new key" in capsys.readouterr().err
    assert contents(root) == before
    assert command("provision", root, "--revoke", "c") == 0
    assert "Banks still accept the revoked keys" in capsys.readouterr().err
    assert set(card_of(root).clients) == {"a", "b"}
    shutil.move(tmp_path / "safe", root / "authority")
    assert command("provision", root) == 0
    assert (card_of(root).roster.serial, set(card_of(root).roster.banks)) == (2, {"a", "b"})


@pytest.mark.parametrize("how", ["added", "added, with no roster", "rolled back"])
def test_the_authority_does_not_sign_what_was_slipped_into_the_servers_kit(root, capsys, how):
    path = root / "server" / kits.CARD
    old = json.loads(path.read_text())
    assert command("provision", root, "--revoke", "c") == 0
    new = json.loads(path.read_text()) | {"clients": old["clients"], "revoked": {}}
    card = {"added": new, "added, with no roster": new | {"roster": None}, "rolled back": old}[how]
    path.write_text(json.dumps(card))
    assert command("provision", root, "--client", "d") == 2
    assert "allows 'c' with the key" in capsys.readouterr().err
    assert command("provision", root, "--revoke", "c", "--client", "d") == 0
    assert (card_of(root).roster.serial, set(card_of(root).roster.banks)) == (3, {"a", "b", "d"})


def test_the_serial_number_goes_on_when_the_authority_comes_from_a_backup(root, tmp_path):
    shutil.copytree(root / "authority", tmp_path / "backup")
    assert command("provision", root, "--client", "d") == 0
    shutil.copytree(tmp_path / "backup", root / "authority", dirs_exist_ok=True)
    assert command("provision", root, "--client", "e") == 0
    assert card_of(root).roster.serial == 3


@pytest.mark.processes
def test_banks_are_revoked_and_added_while_masked_sums_go_on(new_site):
    site = new_site(4, 100_000)
    *others, last = site.names
    site.server("--quorum", 3)
    banks = {name: site.client(name) for name in site.names}
    await_round(site, site.names)
    assert command("provision", site.kits, "--revoke", last) == 0
    await_round(site, others)
    assert banks[last].exit_code() == 2
    assert command("provision", site.kits, "--replace", last) == 0
    site.client(last)
    await_round(site, site.names)
    new_key = kits.fingerprint(card_of(site.kits).clients[last])
    banks[others[0]].wait_for(f"by roster 3\n.*{last}={new_key}")
