"""QTGNN's engine against plain PennyLane, and the whole AMLSim run beside its classical rivals.

A step is the forward and backward pass of every qubit's Bloch vector, for one subgraph, with two
layers, on one core and in double precision. Each side takes subgraphs as it best can: the engine
in batches of 64, as in training, and PennyLane one by one, since each has a circuit of its own.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pennylane as qml
import torch

from benchmarks.measure import best_seconds, one_core, real_data, say
from benchmarks.peers import subgraphs as peer
from qfraud.model_api.settings import TrainingSettings
from qfraud.models.qtgnn.engine import Convolution, bloch_vectors
from qfraud.models.qtgnn.subspace_engine import SubspaceEngine
from qfraud_lab.baselines import pooled_boosting
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks
from qfraud_lab.studies.qtgnn.contenders import pooled_gnn

_BATCH = 64
_TRAINED = ("theta", "phi", "psi")


def run() -> dict[str, float]:
    with one_core(), peer.double_precision():
        results = {
            "step_8": _step(8, "default.mixed", channel=True, density=0.05),
            "step_20": _step(20, "lightning.qubit", channel=False, density=0.03),
        }
    return results | _amlsim()


def _step(qubits: int, device_name: str, channel: bool, density: float) -> float:
    rng, device = np.random.default_rng(qubits), qml.device(device_name, wires=qubits)
    one = peer.random_subgraphs(rng, 1, qubits, channel=channel, density=density)
    one = replace(one, start=one.start.detach(), flips=one.flips.detach() if channel else None)
    batch = Convolution(*(_repeated(getattr(one, field.name)) for field in fields(one)))
    # One number from all the readouts, as a loss would make, so that PennyLane goes back once.
    mixture = torch.tensor(rng.normal(size=(qubits, 3)))

    def step(work: Convolution, bloch: torch.Tensor) -> list[torch.Tensor]:
        leaves = [getattr(work, name) for name in _TRAINED]
        slopes = torch.autograd.grad((bloch * mixture).sum(), leaves, materialize_grads=True)
        return [
            bloch[0],
            *(slope[0] * (leaf[0] != 0) for slope, leaf in zip(slopes, leaves, strict=True)),
        ]

    def ours() -> list[torch.Tensor]:
        return step(batch, bloch_vectors(SubspaceEngine().reduced_states(batch, pairs=False)[0]))

    def theirs() -> list[torch.Tensor]:
        return step(one, peer.bloch_vectors(one, 0, device)[None])

    for found, expected in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(found.detach(), expected.detach(), atol=1e-8)
    seconds = best_seconds({"ours": ours, "theirs": theirs}, turns=3)
    each = seconds["ours"] / _BATCH
    say(
        f"{qubits} qubits, {one.edges.sum()} edges: {1e3 * each:.4f} ms a subgraph; "
        f"{device_name} {1e3 * seconds['theirs']:.0f} ms"
    )
    return seconds["theirs"] / each


def _repeated(value: np.ndarray | torch.Tensor | None) -> np.ndarray | torch.Tensor | None:
    if isinstance(value, torch.Tensor):
        return value.detach().repeat_interleave(_BATCH, 0).requires_grad_(value.requires_grad)
    return None if value is None else value.repeat(_BATCH, 0)


def _amlsim() -> dict[str, float]:
    folder = Path(os.environ.get("QFRAUD_SHARED_DATA", "")) / "amlsim"
    folder = folder if folder.is_dir() else real_data("amlsim")
    if folder is None:
        say("No AMLSim run: QFRAUD_SHARED_DATA names no folder with amlsim/ in it")
        return {}
    transfers, accounts = folder / "transactions.csv.gz", folder / "nodes.csv.gz"
    with TemporaryDirectory() as out:
        options = [transfers, "--accounts", accounts, "--model", "qtgnn", "--out", out, "--json"]
        start = time.perf_counter()
        command = [sys.executable, "-m", "qfraud_cli", "simulate", *options]
        summary = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        seconds = time.perf_counter() - start
    settings = SimulationSettings(model="qtgnn", accounts=str(accounts))
    pooled, training = load_banks([transfers], [], settings).pooled, TrainingSettings.pick(settings)
    rivals = {
        "own_view": summary,
        "whole_graph": summary["whole_graph"],
        "boosting": pooled_boosting(pooled, training),
        "gnn": pooled_gnn(pooled, training),
    }
    say("The amlsim_ cases are no ratios: they are seconds, and average precision on test accounts")
    precisions = {
        f"amlsim_ap_{name}": metrics["average_precision"] for name, metrics in rivals.items()
    }
    return {"amlsim_seconds": seconds} | precisions
