"""Map an invasive water weed, or any other cover, in aerial images from few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from egeria_al.active.modal import ActiveLearner, committee_disagreement_sampling
    from egeria_al.ensemble.classifier import CompactEnsembleClassifier
    from egeria_al.errors import EgeriaError, EgeriaWarning
    from egeria_al.model.model import Model
    from egeria_al.project.project import Project

__all__ = [
    "ActiveLearner",
    "CompactEnsembleClassifier",
    "EgeriaError",
    "EgeriaWarning",
    "Model",
    "Project",
    "committee_disagreement_sampling",
]

# Loaded on first use, so that `egeria --help` does not wait for scikit-learn and GDAL.
_HOMES = {
    "ActiveLearner": "active.modal",
    "CompactEnsembleClassifier": "ensemble.classifier",
    "EgeriaError": "errors",
    "EgeriaWarning": "errors",
    "Model": "model.model",
    "Project": "project.project",
    "committee_disagreement_sampling": "active.modal",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
