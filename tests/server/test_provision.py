import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.core.errors import InputError
from qfraud.federation import kits
from qfraud_cli.main import main
from qfraud_server.provision.certificates import hosts_of
from qfraud_server.provision.folder import kit_folder


def provision(root, *options):
    return main(["provision", str(root), *map(str, options)])


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def roster(root):
    return kits.ServerCard.read(root / "server" / kits.CARD)


@pytest.fixture
def root(tmp_path):
    assert provision(tmp_path / "kits", "--host", "hub", "--client", "a", "--client", "b") == 0
    return tmp_path / "kits"


def test_each_secret_is_private_and_in_one_place(root):
    secrets = {path: text for path, text in contents(root).items() if b"PRIVATE" in text}
    assert {path.parent.name for path in secrets} == {"authority", "server", "a", "b"}
    assert len(set(secrets.values())) == 4
    assert {path.stat().st_mode & 0o777 for path in secrets} == {0o600}
    assert kits.ClientKit.read(root / "clients" / "a").name == "a"


def test_running_again_keeps_what_exists_and_adds_what_is_missing(root):
    before = contents(root)
    assert provision(root, "--host", "hub", "--client", "a") == 0
    assert contents(root) == before
    assert provision(root, "--client", "c") == 0
    assert set(roster(root).clients) == {"a", "b", "c"}
    changed = {path for path, text in contents(root).items() if before.get(path, text) != text}
    assert changed == {root / "server" / kits.CARD, root / "authority" / "roster.json"}


def test_renewing_keeps_the_hosts_and_the_banks_kits(root):
    path, banks = root / "server" / kits.CERTIFICATE, contents(root / "clients")
    old = kits.read_certificate(path)
    assert provision(root, "--renew") == 0
    assert kits.read_certificate(path).serial_number != old.serial_number
    assert provision(root, "--host", "10.0.0.7") == 0
    new = kits.read_certificate(path)
    assert hosts_of(new) == ["hub", "10.0.0.7"]
    new.verify_directly_issued_by(kits.read_certificate(root / "clients" / "a" / kits.AUTHORITY))
    assert contents(root / "clients") == banks


def test_a_revoked_bank_stays_out_until_it_gets_a_new_key(root):
    old = roster(root).clients["a"]
    assert provision(root, "--revoke", "a") == 0
    assert provision(root, "--client", "a", "--client", "b") == 0
    assert set(roster(root).clients) == {"b"}
    assert provision(root, "--admit", root / "clients" / "a" / kits.CARD) == 2
    assert provision(root, "--replace", "a") == 0
    assert roster(root).clients["a"] != old
    assert roster(root).revoked == {old: "a"}


def test_a_bank_hands_over_only_the_public_half(root, tmp_path, capsys):
    bank_kit = tmp_path / "own"
    assert provision(bank_kit, "--own-key", "c", "--ca", root / "server" / kits.AUTHORITY) == 0
    assert b"PRIVATE" not in (bank_kit / kits.CARD).read_bytes()
    assert provision(root, "--admit", bank_kit / kits.CARD) == 0
    key = kits.public_text(kits.ClientKit.read(bank_kit).key.public_key())
    assert roster(root).clients["c"] == key
    assert capsys.readouterr().out.count(kits.fingerprint(key)) == 2


@pytest.mark.parametrize(
    "options, words",
    [
        (["--client", "c", "--client", ".."], "cannot name a client"),
        (["--client", "c\nd"], "cannot name a client"),
        (["--client", "x" * 65], "longer than 64"),
        (["--client", "A"], "too alike"),
        (["--host", "hub:9092"], "leave out any port"),
        (["--client", "c", "--revoke", "nobody"], "no client 'nobody'"),
        (["--admit", "missing.json"], "cannot read"),
        (["--own-key", "c"], "go together"),
    ],
)
def test_a_wrong_request_changes_nothing(root, capsys, options, words):
    before = contents(root)
    assert provision(root, *options) == 2
    assert words in capsys.readouterr().err
    assert contents(root) == before


@pytest.mark.parametrize("name, words", [("c", "belongs to 'a'"), ("b", "another key already")])
def test_a_key_or_a_name_cannot_be_taken_over(root, tmp_path, capsys, name, words):
    kits.ClientCard(name=name, public_key=roster(root).clients["a"]).write(tmp_path / "offer")
    assert provision(root, "--admit", tmp_path / "offer") == 2
    assert words in capsys.readouterr().err


def test_a_wrong_or_newer_kit_is_named(root):
    with pytest.raises(InputError, match="of a server's kit, not of a client's"):
        kits.ClientKit.read(root / "server")
    card = root / "clients" / "a" / kits.CARD
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="newer format"):
        kits.ClientKit.read(card.parent)


NAMES = st.text(st.sampled_from("ab/\\.%2F<>é "), max_size=8).map(lambda text: f"x{text}x")


@given(NAMES, NAMES)
def test_a_name_is_text_and_never_a_path(one, other):
    folder = kit_folder(Path("kits"), one)
    assert folder.parent == Path("kits", "clients")
    assert (folder == kit_folder(Path("kits"), other)) == (one == other)
