"""The privacy that is in force in a run, in words."""

from collections.abc import Mapping, Sequence

from qfraud.privacy.settings import PrivacySettings


def privacy_in_force(
    settings: PrivacySettings,
    shared: Sequence[str],
    clients: int,
    epsilon_spent: float | None = None,
) -> dict[str, str]:
    """A sentence for each of a few labels."""
    if (clear := settings.needs_in_the_clear(clients)) is None:
        sums = "On. The server sees only sums over the banks."
    elif clear[0] == "updates":
        sums = f"For statistics and scores only. The server sees each update: {clear[1]}."
    else:
        sums = f"Off. The server sees each bank's statistics and updates: {clear[1]}."
    noise = "Off."
    resampling = (
        "On. Each bank answers from a secret resample of its rows, so the server's counts and "
        "metrics are near the true ones. A simulation's final counts and test metrics are exact."
    )
    if settings.epsilon is not None:
        resampling = "Off. Differential privacy takes its place."
        spent = "" if epsilon_spent is None else f", of which {epsilon_spent:.3g} is spent"
        noise = (
            f"ε = {settings.epsilon:g} for one transaction at δ = {settings.budget_delta:g}"
            f"{spent}. The server gets noisy counts and no losses. It gives no test metric "
            "that the noise would drown; a simulation's are exact, and outside the budget."
        )
    signals = (
        f"On, for {', '.join(shared)}. Each bank learns which ones had frauds, and their pooled "
        "counts by day, but not at which bank. The server learns neither."
    )
    return {
        "Secure sums": sums,
        "Resampling": resampling,
        "Differential privacy": noise,
        **({"Shared signals": signals} if shared else {}),
        "Strategy": settings.strategy,
    }


def privacy_rows(statement: Mapping[str, str]) -> list[tuple[str, str]]:
    """For people. The keys stay as they are in summary.json, for the programs that read them."""
    return [(key.replace("sums", "aggregation"), text) for key, text in statement.items()]
