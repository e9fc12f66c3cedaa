"""Train across 15 banks on card transactions or a made-up graph, beside the alternatives."""

import argparse

from qfraud.backends import BackendChoice
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.labels import METRIC_NAMES, describe_rows, rounded
from qfraud_cli import arguments, console
from qfraud_cli.samples import sample_banks, sample_settings

_SHOWN = ("average_precision", "roc_auc", "precision", "recall", "f1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run_folder(parser, required=False)
    arguments.add_json(parser)
    chosen = ("model", "preset", "rounds", "seed")
    arguments.add_settings(parser, "training", TrainingSettings, only=chosen)
    arguments.add_settings(parser, "backend", BackendChoice)


def run(given: argparse.Namespace) -> None:
    settings = sample_settings(given)

    from qfraud.model_api.spec import model_spec
    from qfraud.report.run_folder import check_run_folder
    from qfraud_lab.baselines import one_bank_alone, pooled_boosting, pooled_gnn
    from qfraud_lab.recorded import recorded
    from qfraud_lab.simulation import simulate

    if given.out:
        check_run_folder(given.out, given.overwrite)
    banks = sample_banks(settings, [])
    with recorded(given.out, settings, len(banks.shards), given.overwrite, given.events) as finish:
        with given.console.progress_bar(given.events):
            outcome = simulate(banks.shards, settings, given.events)
        summary = banks.summary(outcome, given.events)
        if settings.reads_graph:
            summary |= {"synthetic": True, "test_rows": f"a synthetic graph: {banks.test_rows}"}
        console.log.info("Training the alternatives")
        training = TrainingSettings.pick(settings)
        alone, pooled = (
            one_bank_alone(banks.shards, training),
            pooled_boosting(banks.pooled, training),
        )
        summary["baselines"] = {"one_bank_alone": alone, "pooled_gradient_boosting": pooled}
        if settings.reads_graph:
            summary["baselines"]["pooled_classical_gnn"] = pooled_gnn(banks.pooled, training)
        finish(outcome, summary)
    if given.json:
        console.print_json(summary)
        return

    title = model_spec(settings.model).title
    rivals = {
        f"{title}, {settings.clients} banks": summary,
        f"{title}, one bank alone": alone,
        "Gradient boosting, pooled": pooled,
    }
    if settings.reads_graph:
        rivals["Classical GNN, pooled"] = summary["baselines"]["pooled_classical_gnn"]
        rivals[f"{title}, {settings.clients} banks, scored on the whole graph"] = summary[
            "whole_graph"
        ]
    print(f"\nOn {summary['test_rows']}: {describe_rows(summary)}\n")
    header = ["", *(METRIC_NAMES[key] for key in _SHOWN)]
    rows = [[name, *(rounded(own[key]) for key in _SHOWN)] for name, own in rivals.items()]
    console.print_table([header, *rows])
    print("\nGradient boosting is classical, and needs every bank's rows in one place.")
    print(f"With {summary['frauds']} frauds to test on, a gap of a few hundredths may be chance.")
    console.print_backends(summary)
