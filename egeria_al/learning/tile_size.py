"""Going to finer tiles when the answers show that the target is smaller than one."""

from dataclasses import dataclass, replace
from itertools import islice

from egeria_al.core import limits
from egeria_al.core.errors import EgeriaError, ProjectError, warn
from egeria_al.core.parallel import start_workers
from egeria_al.model.spec import InputSpec
from egeria_al.store.add_images import AUTO_SETTING, cache_features_for
from egeria_al.store.labels import LabelSet
from egeria_al.store.workspace import Workspace

ENOUGH_ANSWERS = 12  # that name the target, at the present size
ENOUGH_IF_NEVER_MAIN = 3  # such a target cannot be learned at all, so there is less to lose
LATEST_ANSWERS = 500  # those before them are not read, so that a key's cost does not grow
MOST_TILES = 20_000_000  # their cache takes 2 GB


@dataclass(frozen=True)
class Refinement:
    """Finer tiles that are described, and wait to be used."""

    old: InputSpec
    new: InputSpec
    reason: str

    def apply(self, workspace: Workspace) -> str | None:
        """Returns what to tell the user; None if another process has changed the tiles meanwhile."""
        with workspace.catalog.changing():
            if workspace.spec != self.old or not workspace.catalog.now.settings.get(AUTO_SETTING):
                return None
            workspace.catalog.configure(expected=self.new.to_json(), small_class=workspace.target)
        workspace.drop_stale_cache()
        return f"Tiles are now {self.new.recipe.tile_size} pixels, and every label is kept: {self.reason}."


def refine(workspace: Workspace, labels: LabelSet) -> None:
    """Both steps at once. Whatever comes of it is a warning, since labelling can go on either way."""
    try:
        refinement = prepare_refinement(workspace, labels)
    except EgeriaError as error:
        warn(str(error))
        return
    if refinement and (news := refinement.apply(workspace)):
        warn(news)


def prepare_refinement(workspace: Workspace, labels: LabelSet, jobs: int | None = None) -> Refinement | None:
    """Describe tiles of half the side, if the size is "auto" and the target is mostly the lesser class of its tiles."""
    if workspace.is_read_only or not workspace.catalog.now.settings.get(AUTO_SETTING):
        return None
    target, sizes = workspace.target, workspace.tile_sizes
    latest = islice(reversed(labels.answers.values()), LATEST_ANSWERS)
    naming = [a for a in latest if target in (a.code, a.also) and max(a.window[2:]) <= sizes.get(a.image, 0)]
    lesser = sum(answer.also == target for answer in naming)
    enough = ENOUGH_IF_NEVER_MAIN if lesser == len(naming) else ENOUGH_ANSWERS
    if len(naming) < enough or 2 * lesser <= len(naming) or not _may_go_finer(workspace, labels):
        return None
    old = workspace.spec
    new = replace(old, recipe=replace(old.recipe, tile_size=old.recipe.tile_size // 2))
    try:
        with start_workers(jobs) as workers:
            cache_features_for(workspace, new, workers)
    except (EgeriaError, OSError) as error:
        workspace.catalog.configure(**{AUTO_SETTING: False})
        raise ProjectError(
            f"The target is finer than the tiles, but finer ones could not be made ({error}). "
            "They stay as they are; `Project.configure(tile_size='auto')` tries again."
        ) from error
    reason = (
        f"{workspace.classes.names[target]} was the lesser class in {lesser} of the {len(naming)} tiles that had it"
    )
    return Refinement(old, new, reason)


def _may_go_finer(workspace: Workspace, labels: LabelSet) -> bool:
    """New tiles change every survey's map, so they must come before a second one is labelled or any is audited."""
    records, sizes = workspace.records(), workspace.tile_sizes
    return (
        min(workspace.spec.recipe.tile_size, *sizes.values()) // 2 >= limits.SMALLEST_TILE
        and sum(record.valid_pixels / (sizes[record.id] / 2) ** 2 for record in records) <= MOST_TILES
        and not any(map(workspace.problem, records))
        and len({workspace.record(image).survey for image in {label.image for label in labels.labels}}) == 1
        and not workspace.audits.audits()
        and workspace.inherited is None
    )
