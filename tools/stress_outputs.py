"""Kill `map`, an import of edits, a merge and a migration at random moments. POSIX only.

After each blow the project must be wholly as it was, or wholly as an undisturbed run leaves it, and each visible
file must be absent or equal to that run's. The same call must then finish the work, and leave no draft.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import signal
import sqlite3
import statistics
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pyogrio
import shapely

from egeria_al import Project
from egeria_al.mapping.export import PATCH_FORMATS, SHAPEFILE_PARTS
from egeria_al.store.database import Database
from egeria_al.store.workspace import AUDITED_MODELS, DATABASE
from stress import in_child

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
OUTPUT, INPUTS = "output", "inputs"
COVER_METRES = 4
EDITS = 20
EDIT_DEGREES = 3e-5  # the radius of each
NEW_LABELS, NEW_ANSWERS = 30, 30
TIMINGS = 3
MOST_ROUNDS_A_KILL = 20  # beyond that, the blows are not landing, and the run would never end
DBF_DATE = slice(1, 4)
# Two runs of the same work differ in these columns. The revision only tells other processes to read again.
OF_THE_MOMENT = {"time", "uid", "revision"}


def stored(folder):
    """The format's version, the schema and every row, read without our own code."""
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",), "a damaged database"
        state = {"version": database.execute("PRAGMA user_version").fetchone()}
        state["schema"] = sorted(database.execute("SELECT name, sql FROM sqlite_master"))
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = [name for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]
            lasting = ", ".join(name for name in columns if name not in OF_THE_MOMENT)
            state[table] = database.execute(f"SELECT {lasting} FROM {table} ORDER BY rowid").fetchall()
    return state


def shown(folder):
    """What its user finds in a project."""
    with Project.open(folder) as project:
        return {
            "labels": [(one.tile.image.name, one.tile.window, one.name, one.also) for one in project.labels],
            "edits": [(edit.number, edit.survey, edit.name, edit.hectares) for edit in project.edits],
            "audits": list(map(asdict, project.audits)),
            "audited": {name: found.hectares for name, found in project.estimate("june").items()},
            "lacking models": [
                audit.model
                for audit in project.audits
                if not (folder / AUDITED_MODELS / f"{audit.model}.model").exists()
            ],
        }


def content(path):
    """Its bytes, but for the time of writing."""
    if path.suffix == ".gpkg":
        try:
            layer, _, outlines, columns = pyogrio.raw.read(path)
        except RuntimeError:
            return None
        return layer["crs"], list(layer["fields"]), list(outlines), [column.tolist() for column in columns]
    data = bytearray(path.read_bytes())
    if path.suffix == ".dbf":
        del data[DBF_DATE]
    return data


def visible(folder):
    """Every file that a user would take for a finished one."""
    paths = (*folder.glob(f"{OUTPUT}/*"), *folder.glob(f"{AUDITED_MODELS}/*"), *folder.glob("*.model"))
    return {path.relative_to(folder): content(path) for path in paths if not path.name.startswith(".")}


def drafts(folder):
    return [str(path.relative_to(folder)) for path in folder.rglob("*.partial-*")]


def differing(found, wanted):
    return sorted(str(key) for key in found.keys() | wanted.keys() if found.get(key) != wanted.get(key))


def write_edits(path, project, seed):
    """Round ones, anywhere in the area."""
    places, (west, south, east, north) = random.Random(seed), project.area.bounds
    features = []
    for name in itertools.islice(itertools.cycle(project.classes), EDITS):
        outline = shapely.Point(places.uniform(west, east), places.uniform(south, north)).buffer(EDIT_DEGREES)
        features.append({"type": "Feature", "properties": {"class": name}, "geometry": outline.__geo_interface__})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


# Each of these prepares a project, and returns the work that is to be done on it.


def mapping(folder, inputs):
    def work():
        with Project.open(folder) as project:
            project.map(folder / OUTPUT, "june", patches=PATCH_FORMATS, cover=COVER_METRES)

    return work


def importing_edits(folder, inputs):
    with Project.open(folder) as project:
        path = write_edits(inputs / "edits.geojson", project, seed=0)

    def work():
        with Project.open(folder) as project:
            project.import_edits(path, "september", as_labels=True)

    return work


def merging(folder, inputs):
    with Project.open(folder) as project, project.copy(inputs / "copy") as copy:
        copy.add_class("reeds")
        names = itertools.cycle(copy.classes)
        for tile in copy.query(NEW_LABELS):
            copy.label(tile, next(names))
        copy.import_edits(write_edits(inputs / "edits.geojson", copy, seed=1), "september")
        for point in copy.audit(NEW_ANSWERS, survey="september", new=True):
            copy.answer(point, next(names))

    def work():
        with Project.open(folder) as project:
            project.merge(inputs / "copy")

    return work


def migrating(folder, inputs):
    # The rest of `Project.open` takes longer than the migration, and would draw most of the blows.
    return lambda: Database(folder / DATABASE).close()


# For each kind: how to prepare it, and the format of the project that it starts from.
KINDS = {
    "map": (mapping, 2),
    "map again": (mapping, 2),
    "edits": (importing_edits, 2),
    "merge": (merging, 2),
    "migration": (migrating, 1),
}


class Trial:
    """One kind of work, on a project that is put back as it was before each blow."""

    def __init__(self, kind, scratch):
        prepare, version = KINDS[kind]
        self.folder, self.start, self.spare = (scratch / name for name in ("project", "start", "spare"))
        shutil.copytree(FIXTURES / f"format-{version}" / "two-surveys", self.folder)
        (scratch / INPUTS).mkdir()
        if kind != "migration":
            with Project.open(self.folder) as project:
                project.training_data()  # a project in use has its tiles described, which the fixture leaves out
        self.work = prepare(self.folder, scratch / INPUTS)
        if kind == "map again":
            self.work()
        shutil.copytree(self.folder, self.start)
        self.before, self.files_before = self.state(), visible(self.folder)
        self.work()  # here, so that every child finds its modules and kernels loaded
        self.after, self.files_after = self.state(), visible(self.folder)
        assert kind == "map again" or (self.before, self.files_before) != (self.after, self.files_after), "no work"
        assert all(self.files_after.values()), "an undisturbed run wrote a file that cannot be read"

    def state(self):
        """Read from copies, so that the call that follows a blow meets the journal that it left."""
        state = {}
        for read in (stored, shown):
            replace_folder(self.spare, self.folder, ignore=shutil.ignore_patterns("cache", OUTPUT))
            state |= {f"{read.__name__} {name}": value for name, value in read(self.spare).items()}
        return state

    def strike(self, after=None, at_rename=None):
        """Returns how the work ended, and its seconds."""
        replace_folder(self.folder, self.start)

        def work(say):
            if at_rename is not None:
                die_at_rename(at_rename)
            self.work()

        return in_child(work, after)[:2]

    def check(self):
        """Returns what the blow had left."""
        state, files = self.state(), visible(self.folder)
        assert state in (self.before, self.after), (
            f"half done: {differing(state, self.before)} changed, and {differing(state, self.after)} are unfinished"
        )
        for name, found in files.items():
            assert found == self.files_after.get(name), f"half-written: {name}"
            if name.suffix == ".shp":
                assert all(name.with_suffix(part) in files for part in SHAPEFILE_PARTS), f"{name} lacks a companion"
        # A Shapefile is several files, so the old one is withdrawn while the new one comes.
        lost = [name for name in self.files_before.keys() - files.keys() if name.suffix != ".shp"]
        assert not lost, f"lost: {lost}"
        traces = {
            "in a transaction": (self.folder / f"{DATABASE}-journal").exists(),
            "with drafts": bool(drafts(self.folder)),
            "with some of the files": files.keys() not in (self.files_before.keys(), self.files_after.keys()),
            "after the commit": state != self.before,
        }
        self.work()
        assert not (wrong := differing(self.state(), self.after)), f"the second run differs in {wrong}"
        assert not (wrong := differing(visible(self.folder), self.files_after)), f"the second run differs in {wrong}"
        assert not (left := drafts(self.folder)), f"the second run left {left}"
        return [trace for trace, is_left in traces.items() if is_left]


def replace_folder(folder, source, ignore=None):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore=ignore)


def die_at_rename(number):
    """Just before it. Between two renames lie moments so short that random blows seldom find them."""
    renames = itertools.count()

    def listen(event, arguments):
        if event == "os.rename" and next(renames) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(listen)


def stress(kind, kills, seed=0, every_rename=False):
    """Returns the seconds that the work takes undisturbed, and how the rounds went."""
    moments, counts = random.Random(seed), Counter(killed=0)
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        trial = Trial(kind, Path(scratch).resolve())
        usual, tempfile.tempdir = tempfile.tempdir, scratch  # a killed child cannot clear its own temporary files
        try:
            seconds = statistics.median(trial.strike()[1] for _ in range(TIMINGS))
            while counts["killed"] < kills:
                assert counts["too late"] < MOST_ROUNDS_A_KILL * kills, "the blows do not land"
                ending, _ = trial.strike(after=moments.uniform(0, seconds))
                assert ending in ("killed", "finished"), f"the work {ending}"
                traces = trial.check()
                counts.update(["killed", *traces] if ending == "killed" else ["too late"])
            while every_rename and trial.strike(at_rename=counts["more at a rename"])[0] == "killed":
                trial.check()
                counts["more at a rename"] += 1
        finally:
            tempfile.tempdir = usual
    return seconds, counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="of each kind; only those that land mid-work count")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--every-rename", action="store_true", help="also kill it once at each file that it renames")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for kind in args.kinds:
        seconds, counts = stress(kind, args.kills, args.seed, args.every_rename)
        others = "".join(f", {count} {what}" for what, count in sorted(counts.items()) if what != "killed")
        print(f"{kind}: {counts['killed']} killed mid-work in its {seconds * 1000:.0f} ms{others}", flush=True)
    print("Nothing was lost or half-written, and the same call finished every time.")
