"""Choose how a model maps an image: as the model's project does, or after matching it to the labelled light."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.features.cache import FeatureCache
from egeria_al.features.describe import HALF_VALID, STEP, TileFeatures, cell_colours
from egeria_al.mapping.borders import BorderWeights
from egeria_al.mapping.colours import ColourTable
from egeria_al.mapping.light import fit_shortfall, shift_from_image
from egeria_al.mapping.painter import Painter
from egeria_al.mapping.summary import Standing
from egeria_al.model.artifact import KnownImage, ModelArtifact
from egeria_al.model.survey_model import SurveyModel

SAMPLED_TILES = 1600
NO_ADAPTATION = "none"
ADD_AND_LABEL = "add it to the project as a survey, and label about 30 tiles of it"


def painter_for(
    model: ModelArtifact, known: KnownImage | None, caches: Sequence[FeatureCache], adapt: bool = True
) -> Painter:
    """Choose the painter for one image, or for all the images of a survey that the model does not know.

    An image that the model knows is mapped with its own survey's trees. Other images use the survey with the most
    similar light, and are matched to that light if it differs. With `adapt=False` no light is matched. The choice is
    made only here, and depends only on these arguments.
    """
    if model.version == 1:
        return survey_painter(model.surveys[0], model.border_weights)
    if known and (adapt or model.surveys[known.survey].matched_to is None):
        return survey_painter(model.surveys[known.survey], model.border_weights)
    unmatched = next((survey for survey in model.surveys if survey.matched_to is None), model.surveys[0])
    if not adapt:
        return _unchecked_painter(model, unmatched, "as it is", "map it without `adapt=False`")
    if not any(survey.mixture for survey in model.surveys):
        return _unchecked_painter(model, unmatched, "as it is")
    rows, colours = _sample_tiles(caches)
    survey = most_similar_survey(model.surveys, rows)
    shift = shift_from_image(survey.mixture, rows) if survey.mixture else None
    if shift is None:
        return _unchecked_painter(model, survey, "as it is")
    evidence = "from the image alone" if len(caches) == 1 else "with the whole survey"
    # Borders are placed by colour. The colours have changed with the light too, so the colour table is fitted again.
    scores = shift.memberships(rows) @ shift.mixture.scores
    return replace(
        _unchecked_painter(model, survey, "with its light matched"),
        shift=shift,
        colours=ColourTable.fit(colours, scores.T, np.ones(len(rows))),
        adaptation=f"matched to {survey.name}, {evidence}",
    )


def survey_painter(survey: SurveyModel, border_weights: BorderWeights) -> Painter:
    """Return a painter that maps images with one survey's model as it was trained."""
    source = survey.matched_to
    return Painter(
        score=survey.scorer,
        is_unfamiliar=survey.novelty.is_unfamiliar,
        colours=survey.colours,
        border_weights=border_weights,
        codes=survey.scorer.codes,
        standing=survey.standing,
        adaptation=f"matched to {source}, with the whole of {survey.name}" if source else NO_ADAPTATION,
    )


def most_similar_survey(surveys: tuple[SurveyModel, ...], rows: Array) -> SurveyModel:
    """Return the survey whose tiles are most like these rows of features.

    Unchecked surveys and those without a mixture are not considered. If none is left, the first is returned.
    """
    trusted = [s for s in surveys if s.mixture and s.standing and s.standing.kind != "unchecked"] or [surveys[0]]
    if len(trusted) == 1 or len(rows) == 0:
        return trusted[0]
    return min(trusted, key=lambda survey: fit_shortfall(survey.mixture, rows) if survey.mixture else math.inf)


def _unchecked_painter(model: ModelArtifact, survey: SurveyModel, how: str, step: str = ADD_AND_LABEL) -> Painter:
    """Return a survey's painter for an image from outside that survey. Its map has the standing "unchecked"."""
    standing = Standing("unchecked", 0, f"carried over from {survey.name} {how}, and unchecked", step)
    return replace(survey_painter(survey, model.border_weights), standing=standing, adaptation=NO_ADAPTATION)


def _sample_tiles(caches: Sequence[FeatureCache]) -> tuple[Array, Array]:
    """Sample about `SAMPLED_TILES` tiles, in proportion to the images' sizes. Return their features and colours."""
    pixels = sum(cache.tiling.image.pixels for cache in caches)
    counts = [max(round(SAMPLED_TILES * cache.tiling.image.pixels / pixels), 1) for cache in caches]
    rows, colours = zip(*map(_features_and_colours, map(FeatureCache.sample, caches, counts)), strict=True)
    return np.vstack(rows), np.concatenate(colours, axis=1)


def _features_and_colours(sample: TileFeatures) -> tuple[Array, Array]:
    """Return the own features (tiles, columns) and the cell colours of the tiles that are over half surveyed."""
    rows, cols = np.nonzero(sample.valid_fraction > HALF_VALID)
    return sample.own[:, rows, cols].T * STEP, cell_colours(sample.colours, cols, rows)
