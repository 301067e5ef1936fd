"""Seeded simulations of someone who looks at a site's change again and again, and stops at the first verdict."""

import numpy as np
import pytest

from egeria_al.monitoring.samples import NOT_STOPPED, Variable, difference
from egeria_al.monitoring.verdicts import CANNOT_TELL, verdict_of
from seasons import stratified

LOOKS = (10, 20, 30, 40, 50, 60, 80, 100, 130, 160, 200, 260, 340, 450)
# The strata are mapped as never weed, lost, and weed on both dates. Each has a share of the site and of its places.
AREAS, PARTS = np.array([0.75, 0.1, 0.15]), np.array([0.5, 0.3, 0.2])
# For each stratum, the true chances of (neither, gained, lost, both).
CASES = {
    "nothing changed and the maps are poor": [(0.85, 0, 0, 0.15), (0.5, 0, 0, 0.5), (0.3, 0, 0, 0.7)],
    "a bed died and as much came up unmapped": [(13 / 15, 2 / 15, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)],
    "a small bed died and as much came up unmapped": [(0.96, 0.04, 0, 0), (0.7, 0, 0.3, 0), (0, 0, 0, 1)],
    "a fall": [(0.95, 0.005, 0.03, 0.015), (0.05, 0, 0.8, 0.15), (0.03, 0, 0.15, 0.82)],
}


def site_answers(rng, chances, slips):
    """The answers at the first places of each stratum, shaped (strata, dates, places)."""
    kinds = np.array([rng.choice(4, LOOKS[-1], p=own) for own in chances])
    return 1.0 * (np.stack([kinds >= 2, kinds % 2 == 1], axis=1) ^ (rng.random((3, 2, LOOKS[-1])) < slips))


def net_change(sites, sizes, stops=None):
    counts = np.rint(np.outer(sizes, PARTS)).astype(int)
    taken = [
        stratum[:, :count]
        for site, own in zip(sites, counts, strict=True)
        for stratum, count in zip(site, own, strict=True)
    ]
    sample = stratified(np.tile(AREAS, len(sites)), counts.ravel(), stops and np.repeat(stops, 3))
    before, after = (Variable(sample, values) for values in np.hstack(taken))
    return difference(after, before).sequential_interval()


def true_change(chances, slips):
    return (1 - 2 * slips) * AREAS @ np.array(chances) @ [0, 1, -1, 0]  # slips shrink a change


@pytest.mark.parametrize("slips", [0, 0.1])
@pytest.mark.parametrize("case", CASES)
def test_an_interval_seldom_misses_at_any_look(case, slips):
    rng, truth = np.random.default_rng(0), true_change(CASES[case], slips)
    sites = [site_answers(rng, CASES[case], slips) for _ in range(200)]
    intervals = ((net_change([site], [size]) for size in LOOKS) for site in sites)
    assert np.mean([any(not i.low <= truth + 1e-12 <= i.high + 2e-12 for i in own) for own in intervals]) <= 0.05


def test_a_total_holds_though_each_site_stopped_at_its_own_verdict():
    rng, chances = np.random.default_rng(0), CASES["a fall"]
    sites = [site_answers(rng, chances, 0.02) for _ in range(600)]
    sizes = np.array(
        [next((n for n in LOOKS if verdict_of(net_change([s], [n]), 0) != CANNOT_TELL), LOOKS[-1]) for s in sites]
    )
    truth, allowed, plain = true_change(chances, 0.02), [], []
    for _ in range(60):
        chosen = rng.choice(len(sites), 100)
        group = [sites[index] for index in chosen]
        allowed.append(net_change(group, sizes[chosen], list(range(100))))
        plain.append(net_change(group, sizes[chosen], [NOT_STOPPED] * 100))
    assert np.mean([i.low <= truth <= i.high for i in plain]) < 0.9  # so the simulation does show the bias
    assert np.mean([i.low <= truth <= i.high for i in allowed]) >= 0.95
    assert all(verdict_of(interval, 0) == "fell" for interval in allowed)
