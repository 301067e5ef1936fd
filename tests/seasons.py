"""Two flights over a `scene`, with three sites: one cleared, one with a new bed, and one as it was."""

import numpy as np

from egeria_al.monitoring.samples import NOT_STOPPED, Sample
from scenes import CLASSES, geojson, layout, paint, ring, scene, taught, write

SITES = {"treated": (96, 0, 144, 48), "spreading": (0, 0, 48, 48), "untouched": (96, 48, 144, 96)}
PROGRAMME = {
    "cleared": (96, 0, 144, 24),
    "missed": (96, 48, 144, 72),
    "kept": (96, 72, 144, 96),
    "open": (0, 0, 48, 48),
}
GROUPS = {"cleared": "treated", "missed": "Treated ", "kept": "control"}
LATER = layout().copy()
LATER[:48, 96:] = 0
LATER[:32, :32] = 2


def sites_file(folder, boxes, groups=None):
    fields = {name: {"name": name} | ({"treatment": groups.get(name)} if groups else {}) for name in boxes}
    return geojson(folder / "sites.geojson", *((fields[name], "Polygon", [ring(*box)]) for name, box in boxes.items()))


def two_flights(folder, sites=SITES):
    project = taught(folder / "p", write(folder / "june.tif", scene()), survey="june")
    project.add(write(folder / "september.tif", paint(LATER, 1)), "september")
    project.set_zones(sites_file(folder, sites))
    return project


def programme(folder, places=240):
    """Two flights with an audit, and `GROUPS`: half of the treated sites' weed is gone, and none of the control's."""
    project = two_flights(folder)
    project.set_zones(sites_file(folder, PROGRAMME, GROUPS), group="treatment")
    with project.all_or_nothing():
        answer_pairs(project, project.audit_change("june", "september", places))
    return project


def answer_points(project, points, truth=LATER):
    for point in points:
        project.answer(point, CLASSES[truth[point.y, point.x]])


def answer_pairs(project, pairs, before=None, after=LATER):
    answer_points(project, [pair.before for pair in pairs], layout() if before is None else before)
    answer_points(project, [pair.after for pair in pairs], after)


def stratified(weights, sizes, stops=None):
    """A sample with these numbers of places in strata of these areas. `stops` has a value for each stratum."""
    strata = np.repeat(np.arange(len(sizes)), sizes)
    return Sample(
        places=np.arange(len(strata)),
        weights=np.divide(weights, sizes)[strata],
        factors=np.ones(len(strata)),
        strata=strata,
        stops=np.full(len(strata), NOT_STOPPED) if stops is None else np.asarray(stops)[strata],
        is_fixed=np.ones(len(sizes), bool),
        empty_areas=np.zeros(len(sizes)),
    )
