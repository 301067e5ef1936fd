"""Kill labelling, import, add and train at random moments, and run them out of disk. POSIX only.

After each blow the project must open with every label that was acknowledged, and an import must be
there whole or not at all. Without --disk, a limit on the size of files stands in for a full disk.
"""

import argparse
import os
import random
import resource
import shutil
import signal
import sqlite3
import time
import traceback
import warnings
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio

from benchmark_data import CLASSES, sample_square
from egeria_al import EgeriaError, Model, Project

IMPORTED = 40
FINISHED, REFUSED, CRASHED = 0, 1, 2  # a child's exit status
ENDINGS = {FINISHED: "finished", REFUSED: "refused", -signal.SIGKILL: "killed"}
BEGUN, DONE = "begun", "done"


def in_child(work, after=None):
    """Call `work(say)` in a fork, so that start-up is not what gets killed `after` so many seconds.

    Returns how it ended, its seconds if it finished, and the lines that it said.
    Only a blow within the work counts as "killed".
    """
    reading, writing = os.pipe()

    def say(line):
        os.write(writing, f"{line}\n".encode())

    if (child := os.fork()) == 0:
        status = CRASHED
        try:
            say(BEGUN)
            start = time.perf_counter()
            work(say)
            say(f"{DONE} {time.perf_counter() - start}")
            status = FINISHED
        except EgeriaError:
            status = REFUSED
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        pipe.readline()  # the clock starts when the work does
        if after is not None:
            time.sleep(after)
            os.kill(child, signal.SIGKILL)
        lines = pipe.read().splitlines()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if lines and lines[-1].startswith(f"{DONE} "):
        return ENDINGS[FINISHED], float(lines[-1].split()[1]), lines[:-1]
    return ENDINGS.get(status, "crashed"), None, lines


def new_image(folder, number):
    pixels, place = sample_square()
    with rasterio.open(folder / f"{number}.tif", "w", "GTiff", 320, 320, 3, dtype="uint8", **place) as out:
        out.write(np.roll(pixels, number, axis=2)[:, 200:520, 200:520])
    return folder / f"{number}.tif"


class Trial:
    """A project, what it has acknowledged, and the four kinds of work."""

    def __init__(self, inputs, folder, seed):
        self.inputs, self.folder, self.random, self.number = inputs, folder, random.Random(seed), 0
        self.image = new_image(inputs, 0)
        with Project.create(folder, self.image, CLASSES, tile_size=8, jobs=1) as project:
            for x, name in enumerate(CLASSES):
                project.label(project.tile_at(self.image, 8 * x, 0), name)
            project.train()
            self.acknowledged = {
                (label.tile.image.name, *label.tile.window[:2], label.name) for label in project.labels
            }

    def prepare(self, kind):
        """Returns the work, and the labels that an import would add."""
        self.number += 1
        with Project.open(self.folder) as project:
            taken = {(label.tile.image, *label.tile.window[:2]) for label in project.labels}
            images = project.surveys["survey-1"]
            free = [
                (image, x, y)
                for image in images
                for x in range(0, 320, 8)
                for y in range(0, 320, 8)
                if (image, x, y) not in taken
            ]
            if len(free) < 10 * IMPORTED:
                project.add(new_image(self.inputs, self.number), project.find_survey(), jobs=1)
                return self.prepare(kind)
        rows = [(image.name, x, y, self.random.choice(CLASSES)) for image, x, y in self.random.sample(free, IMPORTED)]
        table, image = self.inputs / "labels.csv", new_image(self.inputs, self.number)
        table.write_text("\n".join(["image,col,row,class", *(",".join(map(str, row)) for row in rows)]))

        def work(acknowledge):
            with Project.open(self.folder) as project:
                if kind == "label":
                    for name, x, y, answer in rows:
                        project.label(project.tile_at(name, x, y), answer)
                        acknowledge([(name, x, y, answer)])
                elif kind == "import":
                    project.import_labels(table)
                    acknowledge(rows)
                elif kind == "add":
                    project.add(image, survey="later", jobs=1)
                else:
                    project.train()

        return work, set(rows) if kind == "import" else set()

    def strike(self, kind, after=None, file_limit=None):
        """Do the work in a child, killed `after` so many seconds. Returns how it ended, and its seconds."""
        work, imported = self.prepare(kind)

        def limited(say):
            if file_limit is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
            work(lambda rows: say("\n".join(",".join(map(str, row)) for row in rows)))

        ending, seconds, lines = in_child(limited, after)
        rows = (line.split(",") for line in lines)
        self.acknowledged |= {(name, int(x), int(y), answer) for name, x, y, answer in rows}
        return ending, seconds, imported

    def check(self, ending, imported):
        assert ending != "crashed", "something other than our own error was raised"
        with Project.open(self.folder) as project:
            stored = {(label.tile.image.name, *label.tile.window[:2], label.name) for label in project.labels}
            assert self.acknowledged <= stored, f"lost: {self.acknowledged - stored}"
            assert imported <= stored or not imported & stored, "half an import"
            assert len(project.training_data()[1]) == len(stored), "a label cannot be described"
            if "later" in project.surveys:
                project.remove(project.surveys["later"])
        Model.load(self.folder / "egeria.model")
        with closing(sqlite3.connect(self.folder / "egeria.sqlite")) as database:
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def fill(disk, spare):
    with suppress(OSError), (disk / "ballast").open("wb", buffering=0) as ballast:
        ballast.write(bytes(max(shutil.disk_usage(disk).free - spare, 0)))


def stress(kills, fills, seed=0, disk=None):
    """How the rounds ended, by kind of work."""
    endings, kinds = Counter(), ("label", "import", "add", "train")
    with (
        warnings.catch_warnings(action="ignore"),
        TemporaryDirectory() as inputs,
        TemporaryDirectory(dir=disk) as folder,
    ):
        trial = Trial(Path(inputs), Path(folder), seed)
        seconds = {kind: trial.strike(kind)[1] for kind in kinds}
        while sum(count for (_, ending), count in endings.items() if ending == "killed") < kills:
            kind = kinds[endings.total() % 4]
            ending, _, imported = trial.strike(kind, after=trial.random.uniform(0, seconds[kind]))
            trial.check(ending, imported)
            endings[kind, ending] += 1
        for turn in range(fills):
            kind, room = kinds[turn % 4], int(2 ** trial.random.uniform(9, 18))
            if disk:
                trial.prepare(kind)
                fill(disk, room)
            ending, _, imported = trial.strike(kind, file_limit=None if disk else room)
            if disk:
                (disk / "ballast").unlink()
            trial.check(ending, imported)
            endings[kind, f"{ending} on a full disk"] += 1
    return endings


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--fills", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path, help="a small file system of its own, such as a 64 MB tmpfs, to fill up")
    args = parser.parse_args()
    if args.disk and shutil.disk_usage(args.disk).total > 1 << 30:
        parser.error("--disk is filled to the brim, so give one of under a gigabyte")
    for (kind, ending), count in sorted(stress(args.kills, args.fills, args.seed, args.disk).items()):
        print(f"{kind:7} {ending:24} {count}")
    print("The project opened every time, with every acknowledged label.")
