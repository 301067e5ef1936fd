"""Train ensembles of classifiers, prune them, and count their votes.

The pruners and diversity measures that are exported here are public.
"""

from egeria_al.ensemble.diversity import difference, pairwise_diversity, vote_diversity
from egeria_al.ensemble.pruners.baselines import (
    best_individual,
    complementarity,
    kappa,
    margin_distance,
    random_members,
    reduce_error,
)
from egeria_al.ensemble.pruners.drep import drep
from egeria_al.ensemble.pruners.lvfd import lvfd

__all__ = [
    "best_individual",
    "complementarity",
    "difference",
    "drep",
    "kappa",
    "lvfd",
    "margin_distance",
    "pairwise_diversity",
    "random_members",
    "reduce_error",
    "vote_diversity",
]
