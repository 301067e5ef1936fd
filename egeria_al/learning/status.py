"""Measuring how far labelling has come, and finding the labels that should be reviewed."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from egeria_al.core.names import abbreviate_list
from egeria_al.core.tiles import Array
from egeria_al.learning.carry_over import CarriedOver, Rows, concatenate_rows
from egeria_al.learning.dataset import FeatureStore, TrainingSet
from egeria_al.learning.fit import (
    NO_PRUNING,
    FittedModel,
    Pruning,
    count_training_classes,
    left_out_shares,
    new_tree,
    one_hot,
    one_thread,
    own_class_margin,
)
from egeria_al.learning.pool import Pool
from egeria_al.learning.standing import standings
from egeria_al.learning.strategies import doubt
from egeria_al.learning.surveys import Surveys
from egeria_al.mapping.summary import Cover, Standing
from egeria_al.store.labels import TileAnswer
from egeria_al.store.workspace import Workspace

RECENT = 20  # the change in the map is measured over this many latest labels
ENOUGH_A_CLASS, ENOUGH_IN_ALL = 5, 60
SETTLED = 0.02  # labelling can stop when those labels change at most this share of each class
# Two bags of random trees differ on near ties even with the same labels, so a tile does not count as changed if both
# have at least this much `doubt` about it.
NEAR_TIE = 0.9
COMPARED_TILES = 30_000

MOST_SITES_NAMED = 3  # the verdict must fit beside the tile on the screen

TREES = 200  # the size of the bag whose out-of-bag votes check the labels


@dataclass(frozen=True)
class Status:
    """The progress of labelling, and whether it can stop.

    Attributes
    ----------
    labels : dict of str to int
        The number of labels that training gets for each class.
    skips : int
        The number of tiles answered with "can't tell".
    recent_labels : int
        How many of the latest labels `changed_share` is about.
    changed_share : float or None
        The share of the map that those labels changed; None while there are too few labels.
    label_agreement : float or None
        How often trees that did not see a label agree with it. Labels are chosen for being hard, so this
        is not an estimate of the map's accuracy; an audit gives that.
    is_settled : bool
        Whether more labels are unlikely to change the map.
    verdict : str
        A sentence that says whether to stop labelling, and why.
    superseded_labels : int
        Labels that are kept but do not count, since at the present tile size they share a tile with a later one.
    waiting_labels : int
        Labels that are kept but do not train until their image is found.
    survey : str or None
        The survey that `changed_share`, `label_agreement` and the verdict are about.
    standings : dict of str to Standing
        How far each survey's map rests on labels of its own; none until there is a map.
    mapped : dict of str to Cover, or None
        The area of each class on the survey's current map; None until `map` or a report has made that map.
    spare_labels : int
        Labels of strokes that are kept but do not train, since only a few tiles of each stroke are used.
    set_aside_labels : int
        Labels that are kept but do not count until their class is added again.
    labellers : dict of str to int
        How many of the labels each person gave.
    seen_by_several, agreed : int
        How many tiles more than one person labelled, and on how many of those all gave the same class at first.
    disputed : int
        The number of tiles on which people disagree. They are waiting for review.
    next_step : list of str
        The command to run next, as `Project.next_step` returns it.
    users_accuracy, producers_accuracy : float or None
        How much of the mapped target is right, and how much of the true target is mapped, by the audit answers. None
        without enough answers, or until the model is trained on the latest labels. `Project.estimate` gives intervals.
    helps_more : {"labels", "answers"} or None
        What would now do more for the figures, judged from those accuracies.
    next_hour : str
        Where an expert's next hour is best spent, and why.
    """

    labels: dict[str, int]
    skips: int
    recent_labels: int
    changed_share: float | None
    label_agreement: float | None
    is_settled: bool
    verdict: str
    superseded_labels: int
    waiting_labels: int
    survey: str | None
    standings: dict[str, Standing]
    mapped: dict[str, Cover] | None = None
    spare_labels: int = 0
    set_aside_labels: int = 0
    labellers: dict[str, int] = field(default_factory=dict)
    seen_by_several: int = 0
    agreed: int = 0
    disputed: int = 0
    next_step: list[str] = field(default_factory=list)
    users_accuracy: float | None = None
    producers_accuracy: float | None = None
    helps_more: str | None = None
    next_hour: str = ""


def labelling_status(
    store: FeatureStore, survey: str | None, with_agreement: bool = True, with_change: bool = True
) -> Status:
    """Count the labels, and judge whether a survey needs more. By default it is the newest survey with imagery.

    With `with_change` false, the slow measures `changed_share` and `label_agreement` are skipped. With `with_agreement`
    false, only the second is.
    """
    surveys = Surveys.of(store)
    labels = surveys.labels
    survey = survey or next(reversed(surveys.names), None)
    by_survey = standings(surveys)
    counts = {name: labels.counts[code] for code, name in store.workspace.classes.active.items()}
    changed = by_class = agreement = None
    if survey and survey in by_survey and with_change and surveys.label_count(survey) > RECENT:
        results, inputs = store.workspace.results, (surveys.basis(survey), store.workspace.area_wkt)
        changed, by_class = results.get(("change", survey), inputs, lambda: _recent_change(surveys, survey))
        if changed is not None and with_agreement:
            agreement = results.get(("agreement", survey), inputs, lambda: _label_agreement(surveys, survey))
    is_carried = survey in by_survey and surveys.carried_from(survey or "") is not None
    is_settled, verdict = _verdict(counts, by_survey.get(survey or ""), is_carried, by_class)
    opinions = [dict(label.opinions) for label in labels.labels if len(label.opinions) > 1]
    return Status(
        labels=counts,
        skips=labels.counts[None],
        recent_labels=RECENT,
        changed_share=changed,
        label_agreement=agreement,
        is_settled=is_settled,
        verdict=verdict,
        superseded_labels=labels.superseded,
        waiting_labels=labels.waiting,
        survey=survey,
        standings=by_survey,
        spare_labels=sum(label.is_spare for label in labels.labels),
        set_aside_labels=labels.set_aside,
        labellers=dict(Counter(label.labeller for label in labels.labels if label.labeller)),
        seen_by_several=len(opinions),
        agreed=sum(len(set(codes.values())) == 1 for codes in opinions),
        disputed=sum(label.is_disputed for label in labels.labels),
    )


def _recent_change(surveys: Surveys, survey: str) -> tuple[float, dict[str, float]] | tuple[None, None]:
    """Measure how much a survey's `RECENT` labels changed its map, if the labels before them could train."""
    with one_thread():
        examples, carried, pool = surveys.examples(survey).labelled, surveys.carried(survey), surveys.store.pool(survey)
        older = examples.subset(np.arange(len(examples) - RECENT))
        if count_training_classes(older, carried, pool) < 2:
            return None, None
        return _measure_change(surveys.store.workspace, (older, examples), carried, pool)


def _measure_change(
    workspace: Workspace, stages: tuple[TrainingSet, TrainingSet], carried: CarriedOver, pool: Pool
) -> tuple[float, dict[str, float]]:
    """Train on the older and on the newer labels in `stages`, and measure how much the two maps differ.

    Return the share of all tiles that changed class, and by class name the share of that class's tiles that did.
    """
    rows = np.flatnonzero(pool.is_in_area | ~pool.is_in_area.any())[:COMPARED_TILES]
    features = pool.features.take(rows, axis=1)
    weight = pool.weight[rows]
    settings = Pruning(NO_PRUNING), workspace.seed
    scorers = [FittedModel.grow(examples, carried, pool, *settings).scorer for examples in stages]
    scores = [scorer(features) for scorer in scorers]
    before, after = (scorer.codes[score.argmax(axis=0)] for scorer, score in zip(scorers, scores, strict=True))
    moved = (before != after) & (np.minimum(doubt(scores[0].T), doubt(scores[1].T)) < NEAR_TIE)
    by_class = {}
    for code, name in workspace.classes.active.items():
        held = (before == code) | (after == code)
        by_class[name] = float(weight[held & moved].sum() / max(weight[held].sum(), 1))
    return float(np.average(moved, weights=weight)), by_class


def _verdict(
    counts: dict[str, int], standing: Standing | None, is_carried: bool, change: dict[str, float] | None
) -> tuple[bool, str]:
    """Return whether labelling can stop, and a sentence that says why. `change` is the changed share of each class."""
    missing = ", ".join(name for name, count in counts.items() if count == 0)
    # A class that this many labels have not turned up may not be in the area at all.
    if not is_carried and (standing is None or standing.labels < ENOUGH_IN_ALL):
        if missing:
            return False, f"Keep going: no example yet of {missing}."
        if few := [name for name, count in counts.items() if count < ENOUGH_A_CLASS]:
            return False, f"Keep going: fewer than {ENOUGH_A_CLASS} examples of {', '.join(few)}."
    if standing and standing.next_step:
        return False, f"Keep going: {standing.next_step}."
    sites = abbreviate_list(standing.unchecked_sites, MOST_SITES_NAMED) if standing else ""
    if is_carried:
        return (False, f"Keep going: unchecked at {sites}.") if sites else (True, "You can stop: the map is checked.")
    if change is None or standing is None or standing.labels < ENOUGH_IN_ALL:
        return False, f"Keep going: too early to tell before {ENOUGH_IN_ALL} labels."
    name = max(change, key=change.__getitem__)
    if change[name] > SETTLED:
        return False, f"Keep going: the last {RECENT} labels changed {change[name]:.0%} of {name}."
    remarks = [f"You can stop: the last {RECENT} labels changed under {SETTLED:.0%} of every class."]
    remarks += [f"The map is unchecked at {sites}, so audit there."] if sites else []
    remarks += [f"No example of {missing} turned up, so the map shows none."] if missing else []
    return True, " ".join(remarks)


def _label_agreement(surveys: Surveys, survey: str) -> float:
    """Return the share of a survey's labels that the out-of-bag trees, which did not train on them, agree with."""
    with one_thread():
        examples = surveys.examples(survey).labelled
        rows = _with_carried(examples, surveys.carried(survey), surveys.store.pool(survey))
        shares = _out_of_bag_shares(rows, surveys.store.workspace.seed)
    return float(np.mean(own_class_margin(shares, one_hot(rows.y))[: len(examples)] > 0))


def doubtful_labels(store: FeatureStore, count: int) -> list[TileAnswer]:
    """Return up to `count` labels to review.

    The labels on which people disagree come first. Then come those with the least support from the other labels, except
    any that were already confirmed.
    """
    disputed = [label for label in store.labels.labels if label.is_disputed]
    surveys = Surveys.of(store)
    ranked: list[tuple[float, TileAnswer]] = []
    for survey in filter(surveys.label_count, surveys.names if surveys.can_train else ()):
        examples = surveys.examples(survey).labelled
        pool = store.pool(survey)
        rows = _with_carried(examples, surveys.carried(survey), pool)
        own = one_hot(rows.y)
        shares = _out_of_bag_shares(rows, store.workspace.seed) + left_out_shares(
            pool.embedding.standardised(rows.X), own
        )
        # A mistaken key can give any class. So the sign of a mistake is low support for the label's own class, rather
        # than high support for one other class.
        ranked += zip(shares[own][: len(examples)].tolist(), examples.answers, strict=True)
    ranked.sort(key=lambda entry: entry[0])
    return [*disputed, *(answer for _, answer in ranked if not (answer.is_confirmed or answer.is_disputed))][
        : max(count, 0)
    ]


def _with_carried(examples: TrainingSet, carried: CarriedOver, pool: Pool) -> Rows:
    """Return the labels followed by the examples that were carried over.

    The few labels of a new survey are not enough to check each other.
    """
    return concatenate_rows(Rows(examples.X, examples.y), carried.rows(examples, pool))


def _out_of_bag_shares(rows: Rows, seed: int) -> Array:
    """Return each row's share of the out-of-bag votes for each class, from a new bag of trees."""
    from egeria_al.ensemble.members import out_of_bag_shares

    codes, y = np.unique(rows.y, return_inverse=True)
    seeds = np.random.default_rng(seed).integers(2**31, size=TREES)
    return out_of_bag_shares(new_tree(), rows.X, y, len(codes), seeds)
