"""What a client keeps on its own disk: a checkpoint of its last round, its secrets for the sum
in progress and for its resamples, its privacy ledger, and the final model.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, ValidationError

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.failures import StorageError, UnreadableError
from qfraud.core.files import PRIVATE_MODE, copy_atomically, write_atomically
from qfraud.data.schema import Schema
from qfraud.federation.checks import check_update
from qfraud.federation.messages import RunConfig, Update
from qfraud.federation.participant import Participant, run_digest
from qfraud.model_api.model_file import MODEL_FILE_NAME, Model, parse_model
from qfraud.privacy.ledger import LedgerFile, PrivacyLedger
from qfraud.privacy.secure_aggregation.member import Secrets
from qfraud_client.origin import ORIGIN_FILE_NAME, Origin, model_origin
from qfraud_client.records import read_record

log = logging.getLogger(__name__)

CHECKPOINT_FILE_NAME = "checkpoint.safetensors"
PREVIOUS_MODEL_FILE_NAME = "previous-model.qfraud"
SECRETS_FILE_NAME = "sum-secrets.json"
LEDGER_FILE_NAME = "privacy-ledger.json"
RESAMPLE_FILE_NAME = "resample-secret.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Checkpoint:
    run: str  # a digest of the run's name, settings and plan
    request: str  # a digest of the round's number and weights
    update: Update
    optimiser: Floats
    origin: Origin
    peers: tuple[str, ...] | None  # those that its resample was drawn for; None if it had none


class _ResampleSecret(BaseModel):
    format_version: Literal[1] = 1
    secret: str = Field(default_factory=lambda: token_hex(32), pattern="^[0-9a-f]{64}$")


class ClientState:
    def __init__(
        self, folder: Path, data: str | None = None, on_model: Callable[[], None] = lambda: None
    ) -> None:
        """`data` is the digest of the data that the client has now."""
        self.folder, self._data, self._on_model = folder, data, on_model
        self._model_path = folder / MODEL_FILE_NAME
        self._path = folder / CHECKPOINT_FILE_NAME
        self._last = _read_checkpoint(self._path) if self._path.exists() else None
        self._model_origin = model_origin(folder)
        self._optimiser_before: Floats | None = None  # the last round

    def prepare_resamples(self, participant: Participant, *, repeatable: bool) -> None:
        """Give it this folder's secret, unless it has to draw what a simulation would.

        Only the bank's own checkpoint can tell it to finish a run with exact answers.
        """
        if self._last and self._last.peers is None:
            participant.exact_run = self._last.run
        if not repeatable:
            path = self.folder / RESAMPLE_FILE_NAME
            stored = read_record(path, _ResampleSecret, "move it away to get a new secret")
            if not path.exists():
                self._write(RESAMPLE_FILE_NAME, stored)
            participant.secret = bytes.fromhex(stored.secret)

    def check_data(self, run: str) -> None:
        """A run's statistics, weights and test rows hold only for the data that they came from."""
        for origin in (self._last.origin if self._last else Origin(), self._model_origin):
            if origin.run == run and origin.data != self._data:
                raise InputError(
                    f"this bank has taken part in the server's run {run} with other data: its "
                    "files or its column options have changed since. Give the same ones as "
                    "before, or have the server begin a new run"
                )

    def train(
        self,
        participant: Participant,
        run: str,
        run_config: RunConfig,
        number: int,
        weights: Floats,
    ) -> Update:
        """A round is trained once. Its reply is on disk before it leaves, in case it is lost.

        Only with other peers is it trained again: an update of the old draw would cancel.
        """
        run_config = replace(run_config, run=run)
        assert run_config.plan
        origin = Origin(run=run, data=self._data)
        run = run_digest(run_config)
        peers = run_config.peers if participant.resample(run_config) else None
        request = hashlib.sha256(f"{number}:".encode() + weights.tobytes()).hexdigest()
        last = self._last if self._last and self._last.run == run else None
        again = last is not None and last.request == request
        if last and again and last.peers == peers:
            log.info("Round %d is asked for again, and gets the stored reply", number)
            return last.update
        optimiser = participant.work(run_config).trainer.state
        optimiser[:] = last.optimiser if last else 0
        if again and self._optimiser_before is not None:
            optimiser[:] = self._optimiser_before
        before = optimiser.copy()
        update = participant.train(run_config, number, weights)
        # Before it is stored: an optimiser that has seen NaN would spoil every later round.
        check_update(update, run_config.plan.hyperparameters.weighting)
        checkpoint = _Checkpoint(run, request, update, optimiser.copy(), origin, peers)
        with writing_to(self.folder):
            write_atomically(self._path, _checkpoint_bytes(checkpoint), PRIVATE_MODE)
        self._last, self._optimiser_before = checkpoint, before
        spent = participant.ledger.spent if run_config.settings.epsilon else None
        news = f"loss {update.loss:.4g}" if spent is None else f"ε spent {spent:.3g}"
        log.info("%s: %s", run_config.plan.hyperparameters.round_name(number), news)
        return update

    def keep_model(
        self,
        model_file: bytes,
        schema: Schema,
        run: str | None = None,
        first: Callable[[Model], None] = lambda model: None,
    ) -> None:
        """It records this bank's own roles and spellings, where the other banks' differ.

        The folder is never without a model: the one before is copied aside, and then replaced.
        `first` writes what the model needs beside it.
        """
        try:
            model = parse_model(model_file, "that it sent")
        except InputError as error:
            raise UnreadableError(f"the server's model is refused: {error}") from None
        if (plan := model.card.plan.for_bank(schema)) != model.card.plan:
            model_file = (model := model.changed(plan=plan)).to_bytes()
        first(model)
        with writing_to(self.folder):
            if self._model_path.exists() and self._model_path.read_bytes() != model_file:
                copy_atomically(self._model_path, self.folder / PREVIOUS_MODEL_FILE_NAME)
            write_atomically(self._model_path, model_file)
        self._model_origin = Origin(run=run, data=self._data)
        self._write(ORIGIN_FILE_NAME, self._model_origin)
        self._on_model()

    def secrets(self) -> Secrets:
        return read_record(
            self.folder / SECRETS_FILE_NAME, Secrets, "move it away to join with new keys"
        )

    def keep_secrets(self, secrets: Secrets) -> None:
        self._write(SECRETS_FILE_NAME, secrets)

    def ledger(self) -> PrivacyLedger:
        book = read_record(
            self.folder / LEDGER_FILE_NAME,
            LedgerFile,
            "restore it, since it is the record of ε spent",
        )
        return PrivacyLedger(book, lambda book: self._write(LEDGER_FILE_NAME, book))

    def _write(self, name: str, record: BaseModel) -> None:
        with writing_to(self.folder):
            write_atomically(self.folder / name, record.model_dump_json().encode(), PRIVATE_MODE)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StorageError(
            f"cannot write to {folder}: {reason}. The last checkpoint is kept; "
            "if the disk is full, make room and give the same command again"
        ) from None


def _checkpoint_bytes(checkpoint: _Checkpoint) -> bytes:
    update = checkpoint.update
    arrays = {
        "weights": np.ascontiguousarray(update.weights),
        "share_and_loss": np.array([update.aggregation_weight, update.loss], np.float64),
        "optimiser": checkpoint.optimiser,
    }
    card = {"format_version": FORMAT_VERSION, "run": checkpoint.run, "request": checkpoint.request}
    context = {"origin": checkpoint.origin.model_dump(), "peers": checkpoint.peers}
    return safetensors.numpy.save(arrays, {"qfraud": json.dumps(card | context)})


def _read_checkpoint(path: Path) -> _Checkpoint:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            card = json.loads(file.metadata()["qfraud"])
            if card["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} has a newer format than this qfraud reads; upgrade it")
            weight, loss = file.get_tensor("share_and_loss").tolist()
            update = Update(file.get_tensor("weights"), weight, loss)
            optimiser, origin = file.get_tensor("optimiser"), Origin(**card.get("origin", {}))
            peers = None if card.get("peers") is None else tuple(card["peers"])
            return _Checkpoint(card["run"], card["request"], update, optimiser, origin, peers)
    except (
        safetensors.SafetensorError,
        OSError,
        KeyError,
        TypeError,
        json.JSONDecodeError,
        ValidationError,
    ):
        raise InputError(
            f"the checkpoint {path} is damaged; move it away to join with a fresh optimiser"
        ) from None
