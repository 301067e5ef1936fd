"""Switching to smaller tiles when the answers show that the target's patches are smaller than a tile."""

import math
from dataclasses import dataclass, replace
from itertools import islice

from egeria_al.core import limits
from egeria_al.core.errors import EgeriaError, ProjectError, warn
from egeria_al.core.parallel import start_workers
from egeria_al.model.spec import InputSpec
from egeria_al.store.add_images import AUTO_SETTING, cache_features_for
from egeria_al.store.labels import LabelSet
from egeria_al.store.workspace import Workspace

# Of the answers that name the target, the share in which it is the lesser class: where its patches are so large that
# smaller tiles would not help, and where they would. Queries favour borders, so even large patches give some.
FITS, TOO_SMALL = 0.3, 0.6
# Tiles of 4 pixels have little texture, and borders are already drawn to 2 pixels without them. So they only help with
# patches that hardly ever fill a tile of 8.
LAST_FITS, LAST_TOO_SMALL = 0.6, 0.9
# The answers must be this many times likelier under the second share than under the first. Then, however often they
# are looked at, patches that fit lead to a step at most once in this many projects (Wald's sequential test).
LIKELIHOOD_RATIO = 20
ENOUGH_IF_NEVER_MAIN = 3  # enough if no label has the target as its main class, since it then cannot be learned at all
LATEST_ANSWERS = 500  # older answers are not read, so that a key press does not get slower
MOST_TILES = 20_000_000  # the cache of this many tiles takes 2 GB


@dataclass(frozen=True)
class Refinement:
    """A change to smaller tiles, whose features are already cached, and which is ready to apply."""

    old: InputSpec
    new: InputSpec
    reason: str

    def apply(self, workspace: Workspace) -> str | None:
        """Switch the project to the smaller tiles, and return the message for the user.

        Return None, and change nothing, if another process has changed the tile settings in the meantime.
        """
        with workspace.catalog.changing():
            if workspace.spec != self.old or not workspace.catalog.now.settings.get(AUTO_SETTING):
                return None
            workspace.catalog.configure(expected=self.new.to_json())
        workspace.drop_stale_cache()
        return f"Tiles are now {self.new.recipe.tile_size} pixels, and every label is kept: {self.reason}."


def refine(workspace: Workspace, labels: LabelSet) -> None:
    """Prepare and apply smaller tiles if the answers call for them.

    Both success and failure are reported as a warning, since labelling can go on either way.
    """
    try:
        refinement = prepare_refinement(workspace, labels)
    except EgeriaError as error:
        warn(str(error))
        return
    if refinement and (news := refinement.apply(workspace)):
        warn(news)


def prepare_refinement(workspace: Workspace, labels: LabelSet, jobs: int | None = None) -> Refinement | None:
    """Cache the features of tiles with half the side, if the answers call for them; otherwise return None.

    They do if the tile size is "auto", and the answers at this size show that the target's patches seldom fill a tile.
    """
    if workspace.is_read_only or not workspace.catalog.now.settings.get(AUTO_SETTING):
        return None
    target, sizes = workspace.target, workspace.tile_sizes
    latest = islice(reversed(labels.answers.values()), LATEST_ANSWERS)
    relevant = [a for a in latest if target in (a.code, a.also) and max(a.window[2:]) <= sizes.get(a.image, 0)]
    lesser = sum(answer.also == target for answer in relevant)
    old = workspace.spec
    is_never_main = lesser >= ENOUGH_IF_NEVER_MAIN and not labels.counts[target]
    is_too_small = is_never_main or shows_small_patches(lesser, len(relevant) - lesser, old.recipe.tile_size)
    if not (is_too_small and _may_go_finer(workspace, labels)):
        return None
    new = replace(old, recipe=replace(old.recipe, tile_size=old.recipe.tile_size // 2))
    try:
        with start_workers(jobs) as workers:
            cache_features_for(workspace, new, workers)
    except (EgeriaError, OSError) as error:
        workspace.catalog.configure(**{AUTO_SETTING: False})
        raise ProjectError(
            f"The target is smaller than the tiles, but smaller ones could not be made ({error}). "
            "They stay as they are; `Project.configure(tile_size='auto')` tries again."
        ) from error
    reason = (
        f"{workspace.classes.names[target]} was the second class in {lesser} of the {len(relevant)} tiles that had it"
    )
    return Refinement(old, new, reason)


def shows_small_patches(lesser: int, main: int, size: int) -> bool:
    """Tell whether so many answers with the target as the lesser and as the main class call for smaller tiles."""
    fits, too_small = (FITS, TOO_SMALL) if size // 4 >= limits.SMALLEST_TILE else (LAST_FITS, LAST_TOO_SMALL)
    evidence = lesser * math.log(too_small / fits) + main * math.log((1 - too_small) / (1 - fits))
    return evidence >= math.log(LIKELIHOOD_RATIO)


def _may_go_finer(workspace: Workspace, labels: LabelSet) -> bool:
    """Tell whether the tile size may be halved.

    New tiles change every survey's map, so only one survey may have labels, and there may be no audit or inherited
    model. All images must be readable, and the new tiles must be neither too small nor too many.
    """
    records, sizes = workspace.records(), workspace.tile_sizes
    return (
        min(workspace.spec.recipe.tile_size, *sizes.values()) // 2 >= limits.SMALLEST_TILE
        and sum(record.valid_pixels / (sizes[record.id] / 2) ** 2 for record in records) <= MOST_TILES
        and not any(map(workspace.problem, records))
        and len({workspace.record(image).survey for image in {label.image for label in labels.labels}}) == 1
        and not workspace.audits.audits()
        and workspace.inherited is None
    )
