"""Measuring how good the map is at each number of labels, for several strategies and pruners."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from egeria_al import Project
from egeria_al.core.errors import EgeriaWarning
from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import Array
from egeria_al.experiments.expert import Expert
from egeria_al.experiments.studies import run_all, spread

BASELINE = "random"


@dataclass(frozen=True)
class Plan:
    """What to simulate. The fields are the arguments of the public `simulate` that have the same names."""

    strategies: list[str]
    pruners: list[str]
    labels: list[int]
    runs: int
    seed: int
    mistakes: float
    trees: list[int]


class _RunScores(NamedTuple):
    """The scores of one simulated run."""

    by_labels: list[dict[str, float]]  # each class's F1 at each number of labels
    by_trees: dict[str, list[tuple[int, float]]]  # for each pruner and budget: the trees that it kept, and the F1


def simulate(
    blank: Project, truth: dict[Path, Array], plan: Plan, jobs: int | None, report: ProgressCallback
) -> dict[str, Any]:
    """Run every strategy and pruner of the plan, and return the curves of F1 against labels and against trees.

    `blank` is a project without labels. Each run works on its own copy of it.
    """
    # Try the names here, so that an unknown one is refused once and not by every run.
    for pruner in plan.pruners:
        blank.configure(pruner=pruner)
    for strategy in plan.strategies:
        blank.query(0, strategy=strategy)
    choices = list(
        dict.fromkeys([*((s, p) for s in plan.strategies for p in plan.pruners), (BASELINE, plan.pruners[0])])
    )
    calls = [
        (blank.folder, truth, plan, *choice, plan.seed + run, choice == choices[0])
        for choice in choices
        for run in range(plan.runs)
    ]
    results = run_all(_simulate_run, calls, jobs, report)
    curves = []
    for i, (strategy, pruner) in enumerate(choices):
        stages = list(zip(*(run.by_labels for run in results[i * plan.runs : (i + 1) * plan.runs]), strict=True))
        by_class = {name: [float(np.mean([run[name] for run in stage])) for stage in stages] for name in stages[0][0]}
        overall = [spread([np.mean(list(run.values())) for run in stage]) for stage in stages]
        curves.append({"strategy": strategy, "pruner": pruner, "f1": overall, "class_f1": by_class})
    return {
        "labels": plan.labels,
        "runs": plan.runs,
        "mistakes": plan.mistakes,
        "curves": curves,
        "trees": plan.trees,
        "tree_curves": [_tree_curve(pruner, results[: plan.runs]) for pruner in results[0].by_trees],
    }


def _tree_curve(pruner: str, runs: list[_RunScores]) -> dict[str, Any]:
    """Average a pruner's results over the runs: the trees kept and the F1 at each budget."""
    kept, scores = np.array([run.by_trees[pruner] for run in runs]).T
    return {"pruner": pruner, "kept": kept.mean(axis=1).tolist(), "f1": [spread(budget) for budget in scores]}


def _simulate_run(
    blank: Path, truth: dict[Path, Array], plan: Plan, strategy: str, pruner: str, seed: int, with_trees: bool
) -> _RunScores:
    """Let a simulated expert label a copy of the blank project, and score the map at each number of labels.

    `with_trees` also scores each pruner at each budget of trees, on the final labels.
    """
    with (
        warnings.catch_warnings(action="ignore", category=EgeriaWarning),
        TemporaryDirectory() as scratch,
        Project.open(blank) as original,
        original.copy(scratch) as project,
    ):
        project.configure(pruner=pruner, seed=seed)
        expert, scores = Expert(project, truth, seed, plan.mistakes, mixed=True), []
        expert.point_at_examples()
        for count in plan.labels:
            expert.label_until(count, strategy)
            scores.append(expert.f1(project.train()))
        # Every pruner gets the same labels and the same bag, so that only the choice of members differs.
        by_trees = {}
        for name in dict.fromkeys([*plan.pruners, BASELINE]) if with_trees and plan.trees else ():
            models = (project.train(pruner=name, trees=trees) for trees in plan.trees)
            by_trees[name] = [(model.n_trees, float(np.mean(list(expert.f1(model).values())))) for model in models]
        return _RunScores(scores, by_trees)
