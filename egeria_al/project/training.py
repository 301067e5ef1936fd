"""Training a project's model, and keeping it."""

import numpy as np

from egeria_al.errors import EgeriaError, notify
from egeria_al.model.contents import Contents
from egeria_al.project.examples import Examples, Material
from egeria_al.project.learning import Learned, basis, one_thread
from egeria_al.project.workspace import MODEL


def require_two_classes(names: list[str]) -> None:
    if len(names) < 2:
        have = f"only {names[0]} has any" if names else "there are none yet"
        raise EgeriaError(f"Training needs labels of two classes, and {have}. Give some with `egeria label`.")


def train(material: Material, examples: Examples, pruner: str) -> Contents:
    work, codes = material.work, np.unique(examples.y).tolist()
    require_two_classes([work.classes.names[code] for code in codes])
    if unseen := [name for code, name in work.classes.active.items() if code not in codes]:
        notify(f"No label yet for {', '.join(unseen)}, so the map will show none.")
    with one_thread():
        return Learned.grow(examples, material.pool, pruner, work.seed).contents(work)


def basis_now(material: Material) -> str:
    return basis(material.work, material.examples().labelled, material.work.catalog.now.settings["pruner"])


def current(material: Material) -> Contents:
    """The stored model, trained anew first if labels or settings have changed since, or if it is lost."""
    work, examples = material.work, material.examples().labelled
    pruner = work.catalog.now.settings["pruner"]
    try:
        model = Contents.read(work.folder / MODEL)
    except EgeriaError:
        model = None
    if model is None or model.training.basis != basis(work, examples, pruner):
        model = train(material, examples, pruner)
        model.write(work.folder / MODEL)
    return model
