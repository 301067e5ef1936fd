"""The part of a model that maps one survey, and its conversion to and from the arrays of a model file."""

from dataclasses import dataclass
from typing import Any

from egeria_al.core.tiles import Array
from egeria_al.ensemble.forest import Forest
from egeria_al.features.embedding import NoveltyDetector, PCAEmbedding
from egeria_al.features.recipe import Recipe
from egeria_al.mapping.colours import ColourTable
from egeria_al.mapping.light import Mixture
from egeria_al.mapping.summary import Standing
from egeria_al.model.scorer import Examples, GatedScorer, Scorer

# The names of arrays in a model file, in the order in which they are hashed.
FOREST = ("starts", "feature", "threshold", "missing_left", "left", "right", "vote")
SCORER = ("slopes", "offsets", "balance", "codes")
EMBEDDING = ("mean", "spread", "axes")
EXAMPLES = ("rows", "classes", "scale")
MIXTURE = ("mean", "spread", "centres", "covariance", "weights", "scores", "usual_fit")


@dataclass(frozen=True, eq=False)
class SurveyModel:
    """The part of a model that maps one survey: its scorer, colour table, novelty detector and mixture.

    Each survey has its own trees, so that labelling one flight does not change the maps of the others.
    """

    name: str
    standing: Standing | None  # None in a model of format 1, and until training has ended
    matched_to: str | None  # the survey or model whose light it was matched to
    basis: str  # a hash of everything that it was trained from
    scorer: GatedScorer
    colours: ColourTable
    novelty: NoveltyDetector
    mixture: Mixture | None  # without one, no image is matched to this survey's light

    def document(self) -> dict[str, Any]:
        """Return the values that the model file's JSON document stores for this survey."""
        standing = self.standing
        assert standing is not None
        return {
            "name": self.name,
            "standing": [standing.kind, standing.labels, standing.text, standing.next_step],
            "matched_to": self.matched_to,
            "basis": self.basis,
            "familiar_reach": self.novelty.reach,
            "linear_share": self.scorer.wide.linear_share,
            "near_share": self.scorer.near_share,
            "support": self.scorer.support,
        }

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that the model file stores for this survey, by name, in their order for hashing."""
        scorer = self.scorer
        arrays = _scorer_arrays(scorer.wide, "") | _prefixed_attributes(self.novelty.embedding, EMBEDDING, "")
        arrays |= {"labelled": self.novelty.labelled, "bins": self.colours.bins, "shares": self.colours.shares}
        # A model of format 1 has only the arrays above.
        if self.colours.axes is not None:
            arrays["colour_axes"] = self.colours.axes
        if scorer.near:
            arrays |= _scorer_arrays(scorer.near, "near/")
        if scorer.examples:
            arrays |= _prefixed_attributes(scorer.examples, EXAMPLES, "examples/")
        if scorer.factors is not None:
            arrays["factors"] = scorer.factors
        if self.mixture:
            arrays |= _prefixed_attributes(self.mixture, MIXTURE, "mixture/")
        return arrays

    @classmethod
    def assemble(cls, document: dict[str, Any], arrays: dict[str, Array], recipe: Recipe) -> "SurveyModel":
        """Rebuild a survey's model from its stored `document` and `arrays`.

        Raises `ValueError` or `LookupError` if a part is invalid or missing, or the parts do not fit together.
        """
        share = document["linear_share"]
        columns = len(recipe.columns)
        wide = _assemble_scorer(arrays, "", columns, share)
        near = _assemble_scorer(arrays, "near/", recipe.near_columns, share) if "near/codes" in arrays else None
        examples = Examples(**_unprefixed_arrays(arrays, EXAMPLES, "examples/")) if "examples/rows" in arrays else None
        mixture = Mixture(**_unprefixed_arrays(arrays, MIXTURE, "mixture/")) if "mixture/mean" in arrays else None
        low, high = document["support"]
        embedding = PCAEmbedding(**_unprefixed_arrays(arrays, EMBEDDING, ""))
        model = cls(
            name=str(document["name"]),
            standing=Standing(*document["standing"]) if "standing" in document else None,
            matched_to=document["matched_to"],
            basis=document["basis"],
            scorer=GatedScorer(wide, near, examples, document["near_share"], (low, high), arrays.get("factors")),
            colours=ColourTable(arrays["bins"], arrays["shares"], arrays.get("colour_axes")),
            novelty=NoveltyDetector(embedding, arrays["labelled"], float(document["familiar_reach"])),
            mixture=mixture,
        )
        classes = len(wide.codes)
        mixture_fits = mixture is None or (mixture.columns, mixture.scores.shape[1]) == (
            len(recipe.tile_columns),
            classes,
        )
        colours_fit = (len(model.colours.shares), model.colours.planes) == (classes, recipe.colour_planes)
        if not (mixture_fits and colours_fit and model.novelty.fits(columns)):
            raise ValueError("its parts do not fit together")
        return model


def _scorer_arrays(scorer: Scorer, prefix: str) -> dict[str, Array]:
    """Return the arrays of a scorer and its trees, each under `prefix` and its name."""
    return _prefixed_attributes(scorer.forest, FOREST, prefix) | _prefixed_attributes(scorer, SCORER, prefix)


def _assemble_scorer(arrays: dict[str, Array], prefix: str, columns: int, linear_share: float) -> Scorer:
    """Rebuild a scorer from the arrays whose names begin with `prefix`."""
    forest = Forest(
        **_unprefixed_arrays(arrays, FOREST, prefix), n_features=columns, n_classes=len(arrays[f"{prefix}codes"])
    )
    return Scorer(forest, **_unprefixed_arrays(arrays, SCORER, prefix), linear_share=linear_share)


def _prefixed_attributes(owner: object, names: tuple[str, ...], prefix: str) -> dict[str, Array]:
    """Return these attributes of `owner`, each under `prefix` and its name."""
    return {prefix + name: getattr(owner, name) for name in names}


def _unprefixed_arrays(arrays: dict[str, Array], names: tuple[str, ...], prefix: str) -> dict[str, Array]:
    """Return the arrays that are stored under `prefix` and these names, keyed without the prefix."""
    return {name: arrays[prefix + name] for name in names}
