"""Running many trials on all cores, and summarising them as the papers do."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from scipy import stats

from egeria_al.core.parallel import ProgressCallback
from egeria_al.experiments.datasets import Dataset
from egeria_al.experiments.protocols import BAGGING, FOLDS_FOR_SIZES, PROTOCOLS, SIZES, Trial, sizes_fold

SIGNIFICANCE = 0.1
OUTCOMES = ("win", "tie", "loss")

Result = TypeVar("Result")


def spread(values: ArrayLike) -> dict[str, float]:
    """Return the mean and the sample standard deviation of some values. The deviation of a single value is 0."""
    array = np.asarray(values, float)
    return {"mean": float(array.mean()), "sd": float(array.std(ddof=1)) if len(array) > 1 else 0.0}


def outcome(errors: Sequence[float], baseline: Sequence[float]) -> str:
    """Return "win", "tie" or "loss" for a method's errors against the baseline's, by a two-sided paired t-test."""
    gaps = np.subtract(errors, baseline)
    if (
        len(gaps) < 2
        or abs(gaps.mean()) < 1e-12
        or (gaps.std() > 1e-12 and stats.ttest_1samp(gaps, 0).pvalue >= SIGNIFICANCE)
    ):
        return "tie"
    return "win" if gaps.mean() < 0 else "loss"


def friedman(errors: dict[str, list[float]]) -> dict[str, Any]:
    """Return the methods' mean ranks, Friedman's p and the Bonferroni-Dunn critical difference.

    `errors` holds each method's error on each data set.
    """
    table = np.array(list(errors.values())).round(12)
    methods, sets = table.shape
    quantile = stats.norm.ppf(1 - SIGNIFICANCE / (2 * (methods - 1)))
    return {
        "mean_ranks": dict(zip(errors, stats.rankdata(table, axis=0).mean(axis=1).tolist(), strict=True)),
        "p_value": float(stats.friedmanchisquare(*table).pvalue) if np.ptp(table, axis=0).any() else 1.0,
        "critical_difference": float(quantile * math.sqrt(methods * (methods + 1) / (6 * sets))),
    }


def compare(
    datasets: list[Dataset], name: str, runs: int | None, seed: int, jobs: int | None, report: ProgressCallback
) -> dict[str, Any]:
    """Run the protocol `name` on every data set, and summarise each method on each set and over all of them."""
    protocol = PROTOCOLS[name]
    runs = runs or protocol.runs
    results = run_all(protocol.run, [(data, seed, run) for data in datasets for run in range(runs)], jobs, report)
    trials = [list(chain(*results[i * runs : (i + 1) * runs])) for i in range(len(datasets))]
    sets = [_summarise_dataset(data, own) for data, own in zip(datasets, trials, strict=True)]
    methods = {}
    for method in sets[0]["methods"]:
        rows = [summary["methods"][method] for summary in sets]
        outcomes = Counter(row["against_bagging"] for row in rows)
        means = {figure: float(np.mean([row[figure]["mean"] for row in rows])) for figure in ("error", "size")}
        methods[method] = means | {kind: outcomes[kind] for kind in OUTCOMES}
    errors = {method: [summary["methods"][method]["error"]["mean"] for summary in sets] for method in protocol.ranked}
    everything = list(chain(*trials))
    return {
        "runs": runs,
        "sets": sets,
        "methods": methods,
        "friedman": friedman(errors) if len(sets) > 1 else None,
        "error_by_size": {m: np.mean([t.curves[m] for t in everything], axis=0).tolist() for m in everything[0].curves},
    }


def _summarise_dataset(data: Dataset, trials: list[Trial]) -> dict[str, Any]:
    """Summarise one data set's trials: each method's error, size and outcome against bagging."""
    errors = {method: [trial.errors[method] for trial in trials] for method in trials[0].errors}
    methods = {
        method: {
            "error": spread(values),
            "size": spread([trial.sizes[method] for trial in trials]),
            "against_bagging": outcome(values, errors[BAGGING]),
        }
        for method, values in errors.items()
    }
    sizes = zip(data.classes, zip(*(trial.committees for trial in trials), strict=True), strict=False)
    return {
        "name": data.name,
        "rows": len(data.y),
        "methods": methods,
        "committees": {name: spread(s) for name, s in sizes},
    }


def size_study(data: Dataset, seed: int, jobs: int | None, report: ProgressCallback) -> dict[str, Any]:
    """Measure the error and diversity of bagging at each size in `SIZES`, by cross-validation."""
    folds = list(chain(*run_all(sizes_fold, [(data, seed, fold) for fold in range(FOLDS_FOR_SIZES)], jobs, report)))
    errors, diversities = np.array(folds).transpose(1, 2, 0)
    rows = [
        {"size": size, "error": spread(e), "diversity": spread(d)}
        for size, e, d in zip(SIZES, errors, diversities, strict=True)
    ]
    return {"name": data.name, "folds": len(folds), "sizes": rows}


def run_all(
    function: Callable[..., Result], calls: Sequence[tuple[Any, ...]], jobs: int | None, report: ProgressCallback
) -> list[Result]:
    """Call a function with each tuple of arguments, on `jobs` cores or all of them. Return the results in order."""
    results: list[Result] = []
    report(0, len(calls))
    for result in Parallel(jobs or -1, return_as="generator")(delayed(function)(*call) for call in calls):
        results.append(result)
        report(len(results), len(calls))
    return results
