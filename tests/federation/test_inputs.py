import numpy as np

from qfraud.federation import inputs
from qfraud.federation.messages import RunConfig
from qfraud.metrics.histogram import COARSE_BINS, FINE_BINS
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import Scores
from tests.support.graphs import lone_bank, random_detector


def test_subgraphs_on_demand_give_the_weights_and_scores_of_those_held(monkeypatch):
    model = random_detector("transfer", qubits=4).model
    run_config = RunConfig(TrainingSettings(model="qtgnn"), model.card.plan)

    def answers():
        bank = lone_bank("transfer")
        queries = (Scores(part="validation", bins=bins) for bins in (FINE_BINS, COARSE_BINS))
        sums = [bank.total(run_config, query, model.weights) for query in queries]
        return bank.train(run_config, 1, model.weights).weights, *sums

    held = answers()
    monkeypatch.setattr(inputs, "MOST_SUBGRAPHS_HELD", 100)
    weights, fine, coarse = answers()
    np.testing.assert_array_equal(weights, held[0])
    np.testing.assert_allclose(fine, held[1], rtol=1e-9)
    # Rounds are compared on a sample, which stands in for as many rows of each class.
    np.testing.assert_array_equal(*(sums[:, :COARSE_BINS].sum(1) for sums in (coarse, held[2])))
    np.testing.assert_allclose(coarse[1], held[2][1], rtol=1e-9)
    assert not np.allclose(coarse[0], held[2][0], rtol=1e-9)
