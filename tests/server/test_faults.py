"""Faults, on real processes. Those marked `processes` are the short set."""

import json
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from flwr.app import Message

import qfraud
from benchmarks.deployment.processes import LOOPBACK, wait_until
from benchmarks.deployment.site import QFRAUD
from benchmarks.deployment.upstream import UpstreamFlower
from qfraud.core.errors import QFraudError
from qfraud.federation import kits, wire
from qfraud.federation.link import MEGABYTE, Address
from qfraud_client.connection import Connection, RefusedError
from qfraud_server.provision.folder import kit_folder, make_own_kit, provision
from qfraud_server.provision.settings import ProvisionSettings
from tests.support.deployment import Cable, assert_as_simulated, await_round, model_in

HEAVY = ("numba", "pandas", "pennylane", "pyarrow", "qiskit", "scipy", "sklearn", "torch")
WITHOUT_HEAVY_LIBRARIES = (
    *(sys.executable, "-c"),
    f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); import qfraud_cli.__main__",
)


def small_and_full(small, full):
    return [
        pytest.param(*small, marks=pytest.mark.processes, id="small"),
        pytest.param(*full, marks=pytest.mark.slow, id="full"),
    ]


def start_clients(site, *options):
    return {name: site.client(name, *options) for name in site.names}


def assert_all_end_well(*processes):
    for process in processes:
        assert process.exit_code() == 0, process.output
        assert "Traceback" not in process.output


def with_private_mounts():
    launcher = "unshare", "--map-root-user", "--mount"
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], check=False).returncode:
        pytest.skip("this machine allows no private mounts")
    return launcher


def assert_good_model(site):
    assert json.loads((site.run / "summary.json").read_text())["average_precision"] > 0.6


@pytest.mark.processes
def test_clients_start_first_and_sigterm_is_a_clean_stop(new_site):
    site = new_site(2, 150)
    clients = start_clients(site)
    for client in clients.values():
        client.wait_for("No server at")
    assert (site.out("bank-01") / "heartbeat").exists()

    server = site.server(launcher=WITHOUT_HEAVY_LIBRARIES)
    server.wait_for("Round 3/")
    assert (site.run / "heartbeat").exists()
    clients["bank-01"].send(signal.SIGTERM)
    server.wait_for("waiting for bank-01, for")
    server.send(signal.SIGTERM)
    assert_all_end_well(server, clients["bank-01"])
    assert not (site.run / "model.qfraud").exists()
    assert not (site.run / "heartbeat").exists()

    refused = site.server("--seed", 1)
    assert (refused.exit_code(), "seed was 0 and is now 1" in refused.output) == (2, True)
    server = site.server(launcher=WITHOUT_HEAVY_LIBRARIES)
    assert_all_end_well(server, site.client("bank-01"), clients["bank-02"])
    assert_as_simulated(site)
    assert_all_end_well(site.server(), site.client("bank-01"))  # with nothing left to do


@pytest.mark.parametrize("clients, rounds, kills", small_and_full((3, 120, 4), (15, 150, 20)))
def test_killing_the_server_loses_no_round_and_changes_no_bit(new_site, clients, rounds, kills):
    site, rng = new_site(clients, rounds), random.Random(0)
    banks, finished = start_clients(site), []
    for bank in banks.values():
        bank.wait_for("No server at")
    for kill in range(kills):
        server = site.server()
        if kill == 0:  # as features are agreed
            server.wait_for(f"(has joined[^$]*){{{clients}}}")
        elif kill == kills - 1:  # as the results are written
            server.wait_for(f"Round {rounds}/")
        elif kill % 4 == 3:  # as it starts, or as clients come back
            time.sleep(rng.uniform(0, 2))
        else:
            server.wait_for(r"Round \d+/")
        time.sleep(rng.uniform(0, 0.25 if kill < kills - 1 else 0.02))
        assert server.running
        server.kill()
        announced = [int(number) for number in re.findall(r"Round (\d+)/", server.output)]
        stored = site.rounds()
        assert stored[: len(finished)] == finished
        assert len(stored) >= max(announced, default=0)
        finished = stored
        if kill == 1:  # and a client too, which must find its optimiser again
            banks["bank-02"].kill()
            banks["bank-02"] = site.client("bank-02")
    assert_all_end_well(site.server("--handover-wait", 10), *banks.values())
    assert site.rounds() == finished
    assert_as_simulated(site)


@pytest.mark.slow
def test_a_killed_client_rejoins_at_once_and_misses_nothing(new_site):
    site = new_site(3, 120)
    server, banks = site.server(), start_clients(site)
    server.wait_for("Round 3/")
    banks["bank-01"].kill()
    banks["bank-01"] = site.client("bank-01")
    assert_all_end_well(server, *banks.values())
    assert "bank-01 has joined again" in server.output
    assert "is lost" not in server.output
    assert_as_simulated(site)


@pytest.mark.parametrize("clients, rounds, killed", small_and_full((4, 80, 1), (15, 60, 5)))
def test_the_run_outlives_a_third_of_its_clients(new_site, clients, rounds, killed):
    site = new_site(clients, rounds)
    server, banks = site.server("--lost-after", 6, "--handover-wait", 1), start_clients(site)
    server.wait_for("Round 3/")
    for name in site.names[:killed]:
        banks.pop(name).kill()
    assert_all_end_well(server, *banks.values())
    assert site.rounds()[-1].clients == site.names[killed:]
    assert f"{', '.join(site.names[:killed])} did not confirm the model" in server.output
    assert_good_model(site)

    latecomers = [site.client(name) for name in site.names[:killed]]
    assert_all_end_well(site.server(), *latecomers)
    assert np.array_equal(model_in(site.out("bank-01")).weights, model_in(site.run).weights)


@pytest.mark.parametrize("clients, rounds", small_and_full((4, 100_000), (15, 100_000)))
def test_a_client_that_is_cut_off_or_frozen_is_left_behind_and_comes_back(
    new_site, clients, rounds
):
    site = new_site(clients, rounds)
    everyone, (cut, frozen, *others) = site.names, site.names
    with closing(Cable(site.port)) as cable:
        server = site.server("--lost-after", 8, "--round-deadline", 3)
        site.client(cut, "--server", cable.address)
        banks = {name: site.client(name) for name in (frozen, *others)}
        await_round(site, everyone)

        cable.cut = True
        server.wait_for(f"{cut} is lost")
        await_round(site, [frozen, *others])
        cable.cut = False
        await_round(site, everyone)

        banks[frozen].send(signal.SIGSTOP)
        server.wait_for(rf"without {frozen} \(past the deadline\)")
        await_round(site, [cut, *others])
        banks[frozen].send(signal.SIGCONT)
        await_round(site, everyone)
    numbers = [stored.number for stored in site.rounds()]
    assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.slow
def test_without_a_quorum_the_server_names_the_absent_and_gives_up(new_site):
    site = new_site(3, 2)
    site.client("bank-02").wait_for("No server at")
    server = site.server("--join-wait", 3, "--patience", 2)
    assert server.exit_code() == 1
    assert re.search("gave up after 2 s: .* waiting for bank-01, bank-03", server.output)


@pytest.mark.processes
def test_a_disk_that_takes_no_more_stops_both_sides_and_loses_nothing(new_site):
    """A limit on file size needs no privilege, and fails a write part-way as a full disk does."""
    site = new_site(2, 150)
    server, banks = site.server(), start_clients(site)
    server.wait_for("Round 3/")
    resource.prlimit(banks["bank-01"].pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    assert banks["bank-01"].exit_code() == 1
    assert "The last checkpoint is kept" in banks["bank-01"].output
    server.wait_for("bank-01 is left out of round .*: it cannot write to its disk")

    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (60_000, 60_000))
    banks["bank-01"] = site.client("bank-01")
    assert server.exit_code() == 1
    assert "Its finished rounds are kept" in server.output
    assert_all_end_well(site.server(), *banks.values())
    assert_as_simulated(site)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kilobytes, words", [(2000, "run store"), (5500, "cannot write the results")]
)
def test_a_really_full_disk_loses_nothing(new_site, kilobytes, words):
    """The server gets a small file system of its own, which is copied out once it has stopped."""
    site = new_site(2, 20)
    small = site.root / "small"
    small.mkdir()
    script = (
        f'disk=$1 copy=$2; shift 2; mount -t tmpfs -o size={kilobytes}k tmpfs "$disk" && "$@"; '
        'code=$?; cp -r "$disk" "$copy"; exit $code'
    )
    launcher = *with_private_mounts(), "sh", "-c", script, "sh", small, site.run, *QFRAUD
    server, banks = site.server("--out", small, launcher=launcher), start_clients(site)
    assert server.exit_code() == 1
    assert re.search(f"{words}.*(disk is full|No space left)", server.output)
    assert "Traceback" not in server.output
    assert len(site.rounds()) == server.output.count("Round ") > 0
    assert_all_end_well(site.server(), *banks.values())
    assert_as_simulated(site)


@pytest.mark.slow
def test_both_sides_need_to_write_nowhere_but_in_out(new_site):
    site = new_site(1, 2)
    script = (
        'mount --bind "$1" "$1" && shift && '
        'for place in / "$HOME" /tmp "$1"; do '
        'mount -o remount,bind,ro "$(findmnt -nro TARGET -T "$place" | tail -n 1)" || exit 9; '
        'done && shift && exec "$@"'
    )

    def confined_to(out):
        out.mkdir(parents=True)
        return *with_private_mounts(), "sh", "-c", script, "sh", out, qfraud.__file__, *QFRAUD

    client = site.client("bank-01", launcher=confined_to(site.out("bank-01")))
    assert_all_end_well(client, site.server(launcher=confined_to(site.run)))
    assert list((site.out("bank-01") / "cache").rglob("*.nbi"))
    assert_as_simulated(site)


@pytest.mark.processes
def test_wrong_keys_and_messages_are_refused_while_the_run_goes_on(new_site):
    site = new_site(2, 5)
    provision(site.kits, ProvisionSettings(client=("revoked", "rogue")))
    server = site.server("--max-message-mb", 1)
    server.wait_for("Listening")
    provision(site.kits, ProvisionSettings(revoke="revoked"))
    make_own_kit(site.root / "unknown", "unknown", site.kits / "server" / kits.AUTHORITY)
    provision(site.root / "other", ProvisionSettings(host=LOOPBACK, client="bank-01"))
    refusals = {
        "its key is revoked": site.kit("revoked"),
        "its key is not on the server's list": site.root / "unknown",
        "not signed by the authority in this kit": kit_folder(site.root / "other", "bank-01"),
    }
    for words, kit in refusals.items():
        client = site.client("bank-01", "--kit", kit)
        assert (client.exit_code(), words in client.output) == (2, True), client.output

    banks = [site.client("bank-01")]
    kit = kits.ClientKit.read(site.kit("rogue"))
    with closing(Connection(kit, Address(LOOPBACK, site.port), MEGABYTE)) as rogue:
        rogue.join()
        requests = []
        wait_until(lambda: requests.append(rogue.pull()) or requests[-1], 120, lambda: "a request")
        rogue._server_max_bytes = 10 * MEGABYTE
        with pytest.raises(QFraudError):
            rogue.push(Message(wire.pack_numbers(np.zeros(MEGABYTE // 4)), reply_to=requests[-1]))
        server.wait_for("Refused rogue: its message is larger than the limit")
        forged = Message(
            wire.signed(wire.pack_numbers(np.zeros(1)), "bank-01"), reply_to=requests[-1]
        )
        rogue.push(forged)
        server.wait_for("rogue is left out of .* in the name of 'bank-01'")
        forged.metadata.__dict__["_src_node_id"] = rogue.node + 1
        with pytest.raises(RefusedError, match="another client's name"):
            rogue.push(forged)
        provision(site.kits, ProvisionSettings(revoke="rogue"))
    assert_all_end_well(server, *banks, site.client("bank-02"))
    assert_as_simulated(site)


@pytest.mark.parametrize("clients, rounds", small_and_full((2, 1), (3, 1)))
def test_upstream_flower_runs_the_same_app_to_the_same_model(new_site, clients, rounds):
    """Three clients bring secure aggregation, whose many messages take upstream Flower minutes."""
    site = new_site(clients, rounds)
    flwr_run = UpstreamFlower(site).run()
    assert flwr_run.exit_code(1200) == 0
    assert "Every client has the model" in flwr_run.output
    assert_as_simulated(site)
