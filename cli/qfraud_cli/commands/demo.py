"""Train across 15 banks on card transactions or a made-up graph, beside the alternatives."""

import argparse

from qfraud.backends import BackendChoice
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.labels import METRIC_NAMES, describe_rows, rounded
from qfraud_cli import arguments, console
from qfraud_cli.data_files import sample_banks, sample_settings
from qfraud_lab.studies import extra_contenders, resolve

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
    from qfraud_lab.baselines import one_bank_alone, pooled_boosting
    from qfraud_lab.recorded import recorded
    from qfraud_lab.simulation import simulate

    if given.out:
        check_run_folder(given.out, given.overwrite)
    banks, extras = sample_banks(settings, []), extra_contenders(settings.model).demo
    with recorded(given.out, settings, len(banks.shards), given.overwrite, given.events) as finish:
        with given.console.progress_bar(given.events):
            outcome = simulate(banks.shards, settings, given.events)
        summary = banks.summary(outcome, given.events)
        if settings.reads_graph:
            summary |= {"synthetic": True, "test_rows": f"a synthetic graph: {banks.test_rows}"}
        console.log.info("Training the alternatives")
        training = TrainingSettings.pick(settings)
        baselines = summary["baselines"] = {
            "one_bank_alone": one_bank_alone(banks.shards, training),
            "pooled_gradient_boosting": pooled_boosting(banks.pooled, training),
            **{key: resolve(fit)(banks.pooled, training) for key, (_, fit) in extras.items()},
        }
        finish(outcome, summary)
    if given.json:
        console.print_json(summary)
        return

    title = model_spec(settings.model).title
    rivals = {
        f"{title}, {settings.clients} banks": summary,
        f"{title}, one bank alone": baselines["one_bank_alone"],
        "Gradient boosting, pooled": baselines["pooled_gradient_boosting"],
        **{name: baselines[key] for key, (name, _) in extras.items()},
    }
    if whole_graph := summary.get("whole_graph"):
        rivals[f"{title}, {settings.clients} banks, scored on the whole graph"] = whole_graph
    print(f"\nOn {summary['test_rows']}: {describe_rows(summary)}\n")
    header = ["", *(METRIC_NAMES[key] for key in _SHOWN)]
    rows = [[name, *(rounded(metrics[key]) for key in _SHOWN)] for name, metrics in rivals.items()]
    console.print_table([header, *rows])
    print("\nGradient boosting is classical, and needs every bank's rows in one place.")
    print(f"With {summary['frauds']} frauds to test on, a gap of a few hundredths may be chance.")
    console.print_backends(summary)
    console.print_verdict(summary)
