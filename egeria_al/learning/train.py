"""Training a project's model, storing it, and telling when it is out of date."""

import numpy as np

from egeria_al.core.digest import NamedValues, digest
from egeria_al.core.errors import EgeriaError, ProjectError, warn
from egeria_al.learning.dataset import FeatureStore, TrainingSet
from egeria_al.learning.fit import Pruning, one_thread
from egeria_al.learning.surveys import Surveys, fit_novelty
from egeria_al.mapping.borders import USUAL_BORDERS
from egeria_al.model.artifact import KnownImage, Training
from egeria_al.model.model import Model
from egeria_al.model.request import unfamiliar_remark
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.labels import LabelSet
from egeria_al.store.workspace import MODEL, Workspace

TESTED_TILES = 4000


FORMAT_1_OPTIONS = ("bands", "collar", "nodata", "white_level", "crs", "pixel_size")


def train(store: FeatureStore, labels: LabelSet | None = None, pruning: Pruning | None = None) -> Model:
    workspace = store.workspace
    classes = workspace.classes
    surveys = Surveys(store, labels, pruning)
    counts = {name: surveys.labels.counts[code] for code, name in classes.active.items()}
    if not surveys.can_train:
        store.training_set()  # says which images are lost
        raise _too_few_classes([name for name, count in counts.items() if count], surveys.labels)
    names = sorted(surveys.names, key=lambda name: name != surveys.best_labelled)
    with one_thread():
        models, committees = zip(*map(surveys.trained, names), strict=True)
    if unseen := [name for code, name in classes.active.items() if code not in committees[0]]:
        warn(f"No label yet for {', '.join(unseen)}, so the map will show none.")
    seats = {classes.names[code]: trees for code, trees in committees[0].items()}
    known = [
        KnownImage(
            record.header_hash,
            record.fingerprint,
            record.options,
            names.index(record.survey),
            record.size_and_mtime,
            record.image.file_names,
        )
        for record in workspace.records()
        if record.survey in names
    ]
    return Model(
        class_names=classes.names,
        merged=tuple(code for code in range(len(classes.names)) if code not in classes.active),
        spec=workspace.spec,
        options=workspace.options,
        known_images=tuple(known),
        training=Training(
            surveys.pruning.pruner, workspace.seed, counts, seats, digest(*(model.basis for model in models))
        ),
        surveys=models,
        border_weights=USUAL_BORDERS,
    )


def current_model(store: FeatureStore) -> Model:
    """The stored model, trained anew first if labels, images or settings have changed since, or if it is lost."""
    workspace = store.workspace
    model = stored_model(workspace)
    names = Surveys(store).names
    if not (
        model
        and model.version >= workspace.least_model_format
        and all(is_up_to_date(store, model, survey) for survey in names)
        and _knows_the_images(workspace, model, names)
    ):
        model = train(store)
        model.save(workspace.folder / MODEL)
    return model


def stored_model(workspace: Workspace) -> Model | None:
    try:
        return Model.load(workspace.folder / MODEL)
    except EgeriaError:
        return None


def is_up_to_date(store: FeatureStore, model: Model, survey: str) -> bool:
    """Whether a model's map of a survey answers to the project's present labels and settings."""
    if model.version == 1:
        is_mixed = any(label.also is not None for label in store.labels.labels)
        return not is_mixed and model.training.basis == _format_1_basis(store.workspace, store.training_set().labelled)
    part = model.survey_named(survey)
    surveys = Surveys(store)
    return part is not None and survey in surveys.names and part.basis == surveys.basis(survey)


def _too_few_classes(names: list[str], labels: LabelSet) -> ProjectError:
    have = f"only {names[0]} has any" if names else "there are none yet"
    fix = "Give some with `label_in_terminal`"
    if labels.superseded:
        fix = (
            "Tiles this large hide some of your labels; go back to a smaller size with `Project.configure(tile_size=)`"
        )
    return ProjectError(f"Training needs labels of two classes, and {have}. {fix}.")


def _format_1_basis(workspace: Workspace, examples: TrainingSet) -> str:
    """What format 1 listed of all that it trained from."""
    spec = workspace.spec
    usual = workspace.options
    labelled = set(examples.images.tolist())
    overrides = [
        (record.id, NamedValues("ReadOptions", **{name: record.options.overrides[name] for name in FORMAT_1_OPTIONS}))
        for record in workspace.records()
        if record.options.overrides != usual.overrides
    ]
    sizes = [(record.id, workspace.tiling(record).size) for record in workspace.records() if record.id in labelled]
    return digest(
        examples.keys.tolist(),
        examples.y.tolist(),
        examples.is_sure.tolist(),
        workspace.seed,
        workspace.classes.identity,
        spec.identity,
        workspace.pruner,
        *filter(None, [workspace.trees]),
        *overrides,
        *((image, size) for image, size in sizes if size != spec.recipe.tile_size),
    )


def _knows_the_images(workspace: Workspace, model: Model, surveys: list[str]) -> bool:
    """Whether it treats each of the project's files as the project does. An edit gives a file another identity."""
    for record in (record for survey in surveys for record in workspace.records(survey)):
        known = model.known(record.header_hash, record.fingerprint)
        options = known.options if known else model.options
        is_same = (
            options.overrides == record.options.overrides if model.needs_explicit_options else options == record.options
        )
        if not is_same or (model.version > 1 and known is None):
            return False
    return model.version == 1 or len(model.surveys) == len(surveys)


def warn_of_unfamiliar(store: FeatureStore, records: list[ImageRecord]) -> None:
    """For images that join a survey with labels. A new survey has its standing to say so."""
    surveys = Surveys(store)
    for survey in dict.fromkeys(record.survey for record in records):
        if surveys.label_count(survey) == 0:
            continue
        pool = store.pool(survey)
        own = surveys.examples(survey).labelled
        novelty = fit_novelty(pool, np.isin(pool.image, own.images), own.X)
        for record in records:
            rows = np.flatnonzero((pool.image == record.id) & pool.is_mostly_valid)[:TESTED_TILES]
            if len(rows) and (remark := unfamiliar_remark(float(novelty.is_unfamiliar(pool.features[:, rows]).mean()))):
                warn(f"{record.image.path}: {remark}.")
