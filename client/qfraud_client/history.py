"""A client's history store, which its model goes on from when it scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from qfraud.core.process import turn_at
from qfraud.data.schema import Timeline
from qfraud.data.transactions import Transactions
from qfraud.features.history.signals import Signals
from qfraud.federation.participant import Participant
from qfraud.inference.history_store import HISTORY_FILE_NAME, HistoryStore, stored_transactions
from qfraud.model_api.model_file import Model
from qfraud_client.state import writing_to


def stored_past(folder: Path, participant: Participant, timeline: Timeline) -> Transactions | None:
    """For a run that trains a model further on new rows: what the store has before them."""
    first = np.nanmin(participant.transactions(timeline).times, initial=np.inf)
    held = stored_transactions(folder, timeline)
    return held and held.take(held.times < first)


def keep_history(folder: Path, participant: Participant, model: Model, signals: Signals) -> None:
    """The labels that were added to the store stay, and so do its later transactions."""
    plan, path = model.card.plan, folder / HISTORY_FILE_NAME
    timeline, mine = plan.data_schema.timeline, participant.columns().data_schema.timeline
    if not (plan.history and timeline and mine and {*timeline.entities} <= {*mine.entities}):
        return
    transactions = participant.transactions(timeline)
    shared = {c: signal for c, signal in signals.columns.items() if c in plan.history.shared}
    with writing_to(folder), turn_at(path):
        if held := stored_transactions(folder, timeline):
            _, trained, stored = transactions.places_among(held)
            is_later = held.times > np.nanmax(transactions.times, initial=-np.inf)
            kept = held.take(is_later | np.isin(stored, trained))
            transactions = Transactions.stack([transactions, kept])
        store = HistoryStore.of(timeline, transactions)
        replace(store, signals=Signals(shared, signals.through if shared else None)).write(path)
