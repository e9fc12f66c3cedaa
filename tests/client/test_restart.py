"""A client that is started on the folder of an earlier start."""

import shutil

import pytest

from benchmarks.deployment.processes import LOOPBACK, free_port
from qfraud.core.errors import QFraudError
from qfraud_client.settings import ClientSettings
from qfraud_client.take_part import take_part
from tests.stored.fresh_keys import write_kits
from tests.stored.samples import STORED
from tests.support.tables import transactions

RELEASED_MODEL = STORED / "models" / "qfnn-server.qfraud"


@pytest.fixture
def start(tmp_path):
    """Starts the client whose folder is `out`, with no server to be found."""
    kit = write_kits(tmp_path / "kits", ["bank"]) / "clients" / "bank"
    network = {"server": f"{LOOPBACK}:{free_port()}", "patience": 0.1}
    (tmp_path / "out").mkdir()
    for seed, name in enumerate(("old.csv", "new.csv")):
        transactions(seed=seed).to_csv(tmp_path / name, index=False)

    def start(data, overwrite=False, **options):
        settings = ClientSettings(**network, **options)
        return take_part([tmp_path / data], [], kit, tmp_path / "out", settings, overwrite)

    return start


def test_with_overwrite_the_model_stays_until_another_has_come(start, tmp_path):
    model = shutil.copy(RELEASED_MODEL, tmp_path / "out" / "model.qfraud")
    with pytest.raises(QFraudError, match="gave up on the server"):
        start("old.csv", overwrite=True)
    assert model.read_bytes() == RELEASED_MODEL.read_bytes()
