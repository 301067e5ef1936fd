"""Saying how far a survey's map rests on its own labels. Every command and the screen take it from here."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from egeria_al.core.names import counted
from egeria_al.geo.zones import Zones
from egeria_al.learning.calibration import held_out_scores
from egeria_al.learning.carry_over import LABELS_TO_CHECK
from egeria_al.learning.checks import (
    LATEST,
    TargetMap,
    ground_rows,
    is_often_wrong,
    site_rows,
    target_shares,
)
from egeria_al.learning.fit import FittedModel, count_training_classes, one_thread
from egeria_al.learning.surveys import Surveys
from egeria_al.mapping.summary import Standing
from egeria_al.store.catalog import ImageRecord

TILES_A_LABEL = 5  # small images need only one label for this many tiles


class Evidence(NamedTuple):
    """What a survey's labels show about its map."""

    objection: str | None  # why the map as a whole is not yet borne out
    unchecked_sites: list[str]


def standings(surveys: Surveys) -> dict[str, Standing]:
    """Return the standing of each survey at the project's sites, by name. There is none until a model can train."""
    zones = surveys.store.workspace.zones
    return {name: standing_of(surveys, name, zones) for name in surveys.names} if surveys.can_train else {}


def standing_of(surveys: Surveys, survey: str, zones: Zones | None) -> Standing:
    """Return how far a survey's map rests on its own labels, as a whole and at each of the sites `zones`."""
    count, origin = surveys.label_count(survey), surveys.carried_from(survey)
    state = f"carried over from {origin}" if origin else f"mapped from its own {counted(count, 'label')}"
    late = _late_images(surveys, survey)
    records = late or surveys.store.workspace.records(survey)
    if lacking := _missing_label_count(surveys, survey, records):
        are_first = lacking == _needed_label_count(surveys, records)
        step = f"label about {counted(lacking, 'tile' if are_first else 'more tile')} of {survey}"
        if late:
            text = f"{state}, but unchecked on the last {counted(len(late), 'image')} added"
        else:
            text = f"{state} and unchecked" if origin else f"{state}, which are too few, so it is unchecked"
        return Standing("unchecked", count, text, step)
    if origin is None and len({answer.code for answer in surveys.own_labels(survey)}) < 2:
        step = f"label some tiles of {survey} of another class"
        return Standing("unchecked", count, f"{state}, which are all of one class, so it is unchecked", step)
    if origin is None and zones is None:
        return Standing("own labels", count, state)
    objection, sites = _stored_evidence(surveys, survey, zones)
    if origin is None:
        return Standing("own labels", count, state, unchecked_sites=sites)
    if objection:
        step = f"label about {LATEST} more tiles of {survey}"
        return Standing("unchecked", count, f"{state} and unchecked, since {objection}", step)
    return Standing("checked", count, f"{state} and checked by {counted(count, 'label')}", unchecked_sites=sites)


def _stored_evidence(surveys: Surveys, survey: str, zones: Zones | None) -> Evidence:
    """Return the evidence on a survey's map. It takes several trainings, so it is kept until its inputs change."""
    workspace = surveys.store.workspace

    def weigh() -> Evidence:
        with one_thread():
            return _weigh_evidence(surveys, survey, zones)

    inputs = surveys.basis(survey), workspace.area_wkt, zones and zones.identity, workspace.classes.names
    slot = "evidence", survey, surveys.pruning.pruner, surveys.pruning.trees
    return Evidence(*workspace.results.get(slot, inputs, weigh))


def _weigh_evidence(surveys: Surveys, survey: str, zones: Zones | None) -> Evidence:
    """Compare a survey's map with its answers, and with the map that it had before the latest of them."""
    store = surveys.store
    workspace, target = store.workspace, store.workspace.target
    scorer = surveys.trained(survey)[0].scorer
    examples, carried, pool = surveys.examples(survey).labelled, surveys.carried(survey), store.pool(survey)
    now = TargetMap.of(pool, target, scorer(pool.features), scorer.codes, examples.listed, carried)
    earlier = examples.subset(np.arange(len(examples) - min(LATEST, math.ceil(len(examples) / 3))))
    older = np.zeros(len(pool))
    if count_training_classes(earlier, carried, pool) > 1:
        then = FittedModel.grow(earlier, carried, pool, surveys.pruning, workspace.seed).scorer
        then = replace(then, factors=scorer.factors if np.array_equal(then.codes, scorer.codes) else None)
        older = target_shares(then(pool.features), then.codes, target)
    sites = [
        site
        for site, rows in site_rows(store, survey, zones).items()
        if now.has_moved(rows, older) or now.is_unsure(rows) or any(map(len, now.unconfirmed(rows)))
    ]
    if carried.teacher is None:
        return Evidence(None, sites)

    name, ground = workspace.classes.names[target], ground_rows(pool)
    labels, held_out = held_out_scores(examples, carried, pool, scorer.codes, workspace.seed)
    objections = {
        f"too few labels lie where {name} is or was": now.lacks_answers_on_target(ground, np.sum(examples.y == target)),
        "its map often predicts the wrong class for its labels": is_often_wrong(
            target_shares(held_out, scorer.codes, target), examples.y[labels] == target
        ),
        f"the latest labels changed much of its {name}": now.has_moved(ground, older),
        f"too few labels confirm its large change in {name}": any(map(len, now.unconfirmed(ground))),
        f"its map is unsure of much of its {name}": now.is_unsure(ground),
    }
    return Evidence(next((text for text, holds in objections.items() if holds), None), sites)


def _late_images(surveys: Surveys, survey: str) -> list[ImageRecord]:
    """Return the images of the latest `add`, if the survey's other images have labels and these have too few.

    They may be in different light than the rest.
    """
    records = surveys.store.workspace.records(survey)
    latest = max(record.added_after for record in records)
    late = [record for record in records if record.added_after == latest]
    numbers = {record.id for record in late}
    had_labels = any(answer.image not in numbers for answer in surveys.own_labels(survey))
    return late if had_labels and _missing_label_count(surveys, survey, late) else []


def _missing_label_count(surveys: Surveys, survey: str, records: list[ImageRecord]) -> int:
    """Count the labels that these images still need before there is enough evidence to weigh."""
    numbers = {record.id for record in records}
    given = sum(answer.image in numbers for answer in surveys.own_labels(survey))
    return max(_needed_label_count(surveys, records) - given, 0)


def _needed_label_count(surveys: Surveys, records: list[ImageRecord]) -> int:
    """Return the fewest labels from which the map of these images is judged."""
    tiling = surveys.store.workspace.tiling
    tiles = sum(record.valid_pixels / tiling(record).size ** 2 for record in records)
    return min(LABELS_TO_CHECK, math.ceil(tiles / TILES_A_LABEL))
