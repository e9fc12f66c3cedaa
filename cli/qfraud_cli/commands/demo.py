"""Train across 15 banks on card transactions or a made-up graph, beside the alternatives."""

import argparse
from typing import Any

from qfraud.backends import BackendChoice
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.labels import METRIC_NAMES, describe_rows, rounded
from qfraud_cli import arguments, console
from qfraud_cli.data_files import SAMPLES, sample_banks, sample_settings
from qfraud_lab.studies import extra_contenders, resolve

_SHOWN = ("average_precision", "roc_auc", "precision", "recall", "f1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a real sample whose features are ready, or made-up raw cards with history and signals"
    parser.add_argument("--data", choices=SAMPLES, default=SAMPLES[0], help=text)
    arguments.add_run_folder(parser, required=False)
    arguments.add_json(parser)
    chosen = ("model", "preset", "rounds", "seed")
    arguments.add_settings(parser, "training", TrainingSettings, only=chosen)
    arguments.add_settings(parser, "backend", BackendChoice)


def run(given: argparse.Namespace) -> None:
    settings = sample_settings(given, given.data)

    from qfraud.model_api.spec import model_spec
    from qfraud.report.run_folder import check_run_folder
    from qfraud_lab.baselines import one_bank_alone, pooled_boosting
    from qfraud_lab.whole_run import whole_run

    if given.out:
        check_run_folder(given.out, given.overwrite)
    banks, extras = sample_banks(given.data, settings, []), extra_contenders(settings.model).demo
    is_made_up = settings.reads_graph or given.data == "cards"

    def alternatives() -> dict[str, Any]:
        console.log.info("Training the alternatives")
        training = TrainingSettings.pick(settings).changed(shared=())
        plain = banks.with_plain_history(training)
        baselines = {
            "one_bank_alone": one_bank_alone(plain.shards, training),
            "pooled_gradient_boosting": pooled_boosting(plain.pooled, training),
            **{key: resolve(fit)(plain.pooled, training) for key, (_, fit) in extras.items()},
        }
        source = "a synthetic graph" if settings.reads_graph else "made-up card transactions"
        made_up = {"synthetic": True, "test_rows": f"{source}: {banks.test_rows}"}
        return {"baselines": baselines} | (made_up if is_made_up else {})

    where = given.out, given.overwrite, given.events
    progress, gains = given.console.progress_bar(given.events), given.data == "cards"
    summary = whole_run(banks, settings, *where, progress=progress, gains=gains, more=alternatives)
    if given.json:
        console.print_json(summary)
        return

    title, baselines = model_spec(settings.model).title, summary["baselines"]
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
    console.print_gains(summary.get("bank_gains", {}))
    console.print_backends(summary)
    console.print_verdict(summary)
