"""The pruners, by name.

A pruner takes yes-or-no votes (members, rows) and the right answers (rows). It returns the indices of the members to
keep.
"""

from collections.abc import Callable

from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners import baselines
from egeria_al.ensemble.pruners.drep import drep
from egeria_al.ensemble.pruners.lvfd import lvfd

Pruner = Callable[..., Array]

PRUNERS: dict[str, Pruner] = {
    "drep": drep,
    "lvfd": lvfd,
    "best-individual": baselines.best_individual,
    "reduce-error": baselines.reduce_error,
    "kappa": baselines.kappa,
    "complementarity": baselines.complementarity,
    "margin-distance": baselines.margin_distance,
    "random": baselines.random_members,
}
