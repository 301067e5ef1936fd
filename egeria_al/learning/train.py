"""Training a project's model, storing it, and telling when it is out of date."""

from dataclasses import replace

import numpy as np

from egeria_al.core.digest import NamedValues, digest
from egeria_al.core.errors import EgeriaError, ProjectError, warn
from egeria_al.learning.dataset import FeatureStore, TrainingSet
from egeria_al.learning.fit import Pruning, one_thread
from egeria_al.learning.standing import standing_of
from egeria_al.learning.surveys import Surveys, fit_novelty
from egeria_al.mapping.borders import USUAL_BORDERS
from egeria_al.model.artifact import KnownImage, Training
from egeria_al.model.model import Model
from egeria_al.model.request import unfamiliar_remark
from egeria_al.model.survey_model import SurveyModel
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.labels import LabelSet
from egeria_al.store.workspace import MODEL, Workspace

TESTED_TILES = 4000  # how many tiles of a new image are tested for being unfamiliar

FORMAT_1_OPTIONS = ("bands", "collar", "nodata", "white_level", "crs", "pixel_size")


def train(store: FeatureStore, labels: LabelSet | None = None, pruning: Pruning | None = None) -> Model:
    """Train a model for each survey, and return them as one `Model`, without saving it.

    By default the project's own labels and pruning settings are used.
    """
    workspace = store.workspace
    classes = workspace.classes
    surveys = Surveys(store, labels, pruning)
    counts = {name: surveys.labels.counts[code] for code, name in classes.active.items()}
    if not surveys.can_train:
        store.training_set()  # warns about any images that are lost
        raise _too_few_classes_error([name for name, count in counts.items() if count], surveys.labels)
    names = sorted(surveys.names, key=lambda name: name != surveys.best_labelled)
    with one_thread():
        models, committees = zip(*(_trained_with_standing(surveys, name) for name in names), strict=True)
    if unseen := [name for code, name in classes.active.items() if code not in committees[0]]:
        warn(f"No label yet for {', '.join(unseen)}, so the map will show none.")
    trees_by_class = {classes.names[code]: trees for code, trees in committees[0].items()}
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
            surveys.pruning.pruner, workspace.seed, counts, trees_by_class, digest(*(model.basis for model in models))
        ),
        surveys=models,
        border_weights=USUAL_BORDERS,
    )


def _trained_with_standing(surveys: Surveys, survey: str) -> tuple[SurveyModel, dict[int, list[int]]]:
    """Return a survey's model with its standing, and its committees. A model file does not name the project's sites."""
    model, committees = surveys.trained(survey)
    standing = standing_of(surveys, survey, surveys.store.workspace.zones)
    return replace(model, standing=replace(standing, unchecked_sites=[])), committees


def current_model(store: FeatureStore) -> Model:
    """Return the project's stored model. Train and save a new one first if it is missing or out of date."""
    workspace = store.workspace
    model = stored_model(workspace)
    surveys = Surveys.of(store)

    def is_current() -> bool:
        return bool(
            model
            and model.version >= workspace.least_model_format
            and all(is_up_to_date(store, model, survey) for survey in surveys.names)
            and _knows_the_images(workspace, model, surveys.names)
        )

    if model is None or not workspace.memo.get("is current", is_current, (model.id, surveys)):
        model = train(store)
        model.save(workspace.folder / MODEL)
    return model


def stored_model(workspace: Workspace) -> Model | None:
    """Return the project's stored model, or None if it is missing or cannot be read. An unchanged file is read once."""
    path = workspace.folder / MODEL
    try:
        status = path.stat()
        state = status.st_ino, status.st_size, status.st_mtime_ns
        return workspace.memo.get("model", lambda: Model.load(path), state)
    except (EgeriaError, OSError):
        return None


def is_up_to_date(store: FeatureStore, model: Model, survey: str) -> bool:
    """Tell whether a model's map of a survey matches the project's current labels and settings."""
    if model.version == 1:
        is_mixed = any(label.also is not None for label in store.labels.labels)
        return not is_mixed and model.training.basis == _format_1_basis(store.workspace, store.training_set().labelled)
    part = model.survey_named(survey)
    surveys = Surveys.of(store)
    return part is not None and survey in surveys.names and part.basis == surveys.basis(survey)


def _too_few_classes_error(names: list[str], labels: LabelSet) -> ProjectError:
    """Build the error for a project with labels of fewer than two classes. `names` are those that have any."""
    have = f"only {names[0]} has any" if names else "there are none yet"
    fix = "Give some with `label_in_terminal`"
    if labels.superseded:
        fix = (
            "Tiles this large hide some of your labels; go back to a smaller size with `Project.configure(tile_size=)`"
        )
    return ProjectError(f"Training needs labels of two classes, and {have}. {fix}.")


def _format_1_basis(workspace: Workspace, examples: TrainingSet) -> str:
    """Compute the digest of the training inputs that a model file of format 1 stores."""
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
    """Tell whether the model knows these surveys' images, and reads each with the same options as the project.

    A file that was edited counts as another image.
    """
    for record in (record for survey in surveys for record in workspace.records(survey)):
        known = model.find_known_image(record.header_hash, record.fingerprint)
        options = known.options if known else model.options
        is_same = (
            options.overrides == record.options.overrides if model.needs_explicit_options else options == record.options
        )
        if not is_same or (model.version > 1 and known is None):
            return False
    return model.version == 1 or len(model.surveys) == len(surveys)


def warn_of_unfamiliar(store: FeatureStore, records: list[ImageRecord]) -> None:
    """Warn about each new image that looks unlike the labelled imagery of its survey.

    Surveys without labels are skipped, since their standing already says that they are unchecked.
    """
    surveys = Surveys.of(store)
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
