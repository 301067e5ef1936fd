"""What pruning, context and the query strategy each add, with a simulated expert on labelled imagery.

Each folder given holds survey/, masks/ (class indices, 255 for no truth) and classes.json.
Write FOLDER:CLASS to map one class against all the others.
"""

import argparse
import json
import warnings
from collections import defaultdict
from copy import deepcopy
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import f1_score

from egeria_al import CompactEnsembleClassifier, EgeriaWarning, Project, Tile
from egeria_al.experiments.expert import Expert
from egeria_al.features.tiling import Tiling
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.fit import SELECTION_ROWS, new_tree
from egeria_al.store.workspace import Workspace

SCORED_TILES = 20_000
BAGS = 4


def start(task, scratch, seed, mistakes=0.0, **settings):
    warnings.simplefilter("ignore", EgeriaWarning)
    folder, _, target = task.partition(":")
    names = json.loads(Path(folder, "classes.json").read_text("utf-8"))
    classes = ["other", target] if target else names
    values = [f"{code}={'other' if target and name != target else name}" for code, name in enumerate(names)]
    project = Project.create(scratch, Path(folder, "survey"), classes, seed=seed, jobs=1, **settings)
    return project, Expert(
        project, project.read_masks(Path(folder, "masks"), ",".join([*values, "255=skip"])), seed, mistakes
    )


def f1(task, expert, model):
    scores = expert.f1(model)
    return scores.get(task.partition(":")[2], np.mean(list(scores.values())))


def labelled(task, scratch, seed, count, mistakes=0.0, **settings):
    project, expert = start(task, scratch, seed, mistakes, **settings)
    expert.point_at_examples()
    expert.label_until(count)
    return project, expert


def pruning(task, scratch, seed):
    project, expert = labelled(task, scratch, seed, 200)
    models = {pruner: project.train(pruner=pruner) for pruner in ("none", "drep", "lvfd", "random")}
    scores = {f"F1, pruner {name}": f1(task, expert, model) for name, model in models.items()}
    return scores | {f"trees, pruner {name}": model.n_trees for name, model in models.items()}


def budgets(task, scratch, seed):
    project, expert = labelled(task, scratch, seed, 200)
    choices = [(pruner, trees) for pruner in ("drep", "lvfd", "random") for trees in (5, 9, 15, 25, 33, 50)]
    return {f"F1, {p} {n}": f1(task, expert, project.train(pruner=p, trees=n)) for p, n in choices}


def updated(task, scratch, seed):
    """Nine trees alone, chosen at 190 labels and given ten more, scored on the survey's tiles."""
    project, expert = labelled(task, scratch, seed, 200)
    X, y = project.training_data()
    store = FeatureStore(Workspace(project.folder))
    pool = store.pool(project.find_survey())
    rows = pool.sample(SCORED_TILES)
    records = [store.workspace.record(image) for image in pool.image[rows]]
    windows = map(Tiling.tile_pixels, map(store.workspace.tiling, records), pool.col[rows], pool.row[rows])
    codes = [expert.class_of(Tile(record.image.path, w)) for record, w in zip(records, windows, strict=True)]
    tiles = pool.features[:, rows[[code is not None for code in codes]]].T
    truth = [project.classes[code] for code in codes if code is not None]
    classes = [task.partition(":")[2]] if ":" in task else sorted(set(truth))
    scores = defaultdict(list)
    for pruner, bag in product(("drep", "lvfd", "random"), range(BAGS)):
        nine = CompactEnsembleClassifier(new_tree(), pruner=pruner, max_members=9, bootstrap=False, random_state=bag)
        nine.fit(X[:190], y[:190], X_select=pool.features[:, -SELECTION_ROWS:].T)
        for way, model in (
            ("refitted", deepcopy(nine).refit(X, y)),
            ("updated", nine.partial_fit(X[190:], y[190:])),
        ):
            score = f1_score(truth, model.predict(tiles), labels=classes, average="macro")
            scores[f"F1 of 9 trees, {pruner}, {way}"].append(score)
    return {name: np.mean(values) for name, values in scores.items()}


def variant(name, value, task, scratch, seed):
    project, expert = labelled(task, scratch, seed, 200, **{name: value})
    return {f"F1, {name} {value}": f1(task, expert, project.train())}


def review(task, scratch, seed):
    project, expert = labelled(task, scratch, seed, 400, mistakes=0.1)
    wrong = {label for label in project.labels if project.classes.index(label.name) != expert.class_of(label.tile)}
    return {"wrong labels among review's first 40": len(wrong & set(project.review(40))) / len(wrong)}


def rarest(task, scratch, seed):
    """From no labels: tiles shown, skipped ones too, until every class has been met."""
    project, expert = start(task, scratch, seed)
    shown = 0
    while shown < 300:
        for tile in project.query(5):
            shown += 1
            code = expert.class_of(tile)
            project.skip(tile) if code is None else project.label(tile, project.classes[code])
            if len({label.name for label in project.labels}) == len(project.classes):
                return {"tiles until every class is met": shown}
    return {"tiles until every class is met": shown}


STUDIES = {"pruning": pruning, "budgets": budgets, "updated": updated, "review": review, "rarest": rarest}
STUDIES |= {"no-context": partial(variant, "recipe", "tile-only")}
STUDIES |= {name: partial(variant, "strategy", name) for name in ("margin", "random")}


def one_run(study, task, seed):
    with TemporaryDirectory() as scratch:
        return STUDIES[study](task, scratch, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", metavar="FOLDER[:CLASS]")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    print("| |", " | ".join(Path(task).name for task in args.tasks), "| mean |")
    for study in args.studies:
        runs = Parallel(args.jobs)(
            delayed(one_run)(study, task, seed) for task in args.tasks for seed in range(args.seeds)
        )
        for figure in runs[0]:
            values = np.reshape([run[figure] for run in runs], (len(args.tasks), args.seeds))
            by_task = (np.median if study == "rarest" else np.mean)(values, axis=1)
            print(f"| {figure} |", " | ".join(f"{value:.3f}" for value in (*by_task, by_task.mean())), "|", flush=True)
