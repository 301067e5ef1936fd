"""Time the labelling screen through a real pseudo-terminal, on a project of over a million tiles."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmark_classify import command
from benchmark_data import CLASSES, mosaic, resident_mb, true_class
from egeria_al import Project
from pseudo_terminal import EGERIA, Terminal


def prepare(folder, image, labels):
    seconds, peak = command("init", folder, image, "--classes", ",".join(CLASSES))
    print(f"init: {seconds:.1f} s, peak {peak:.0f} MB")
    with Project.open(folder) as project:
        while len(project.labels) < labels:
            for tile in project.query(20):
                project.label(tile, CLASSES[true_class(*tile.window.centre)])


def last_number(pattern, terminal):
    return [int(number) for number in re.findall(pattern, terminal.output)[-1:] or [0]][-1]


def measure(folder, keys, size, graphics):
    start = time.perf_counter()
    with Terminal("label", "--project", folder, "--graphics", graphics, size=size) as terminal:
        terminal.wait_for_picture()
        first, process = time.perf_counter() - start, psutil.Process(terminal.process.pid)
        terminal.wait(lambda: b"Learned from" in terminal.output, "learner")
        ready, painted, learned, peak = time.perf_counter() - start, [], [], 0.0
        for _ in range(keys):
            terminal.idle(0.6)
            x, y = map(int, re.findall(rb"at (\d+), (\d+)", terminal.output)[-1])
            wanted = f"Learned from {last_number(rb'Learned from ([0-9]+)', terminal) + 1}".encode()
            terminal.forget()
            painted.append(terminal.press(str(true_class(x, y) + 1)))
            pressed = time.perf_counter() - painted[-1]
            terminal.wait(lambda: wanted in terminal.output, "learning")  # noqa: B023
            learned.append(time.perf_counter() - pressed)
            peak = max(peak, resident_mb(process))
        terminal.finish("q")
    print(
        f"{graphics}, {size[0]} x {size[1]}: first tile {first:.1f} s, learner ready {ready:.1f} s, peak {peak:.0f} MB"
    )
    for name, seconds in (("key to next tile", painted), ("key to new queries", learned)):
        median, worst = np.percentile(seconds, [50, 95]) * 1e3
        print(f"  {name}: median {median:.0f} ms, 95th percentile {worst:.0f} ms", flush=True)


def start_up(*arguments):
    start = time.perf_counter()
    subprocess.run(arguments, capture_output=True, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=int, default=400)
    parser.add_argument("--keys", type=int, default=60)
    parser.add_argument("--labels", type=int, default=200, help="given before the screen opens")
    parser.add_argument(
        "--screens", nargs="+", default=["blocks:80x24", "blocks:160x48", "kitty:120x36", "sixel:120x36"]
    )
    parser.add_argument("--cache", type=Path, help="keep the mosaic in this folder")
    args = parser.parse_args()
    ours, bare = (
        np.median([start_up(*line) for _ in range(5)]) for line in ([EGERIA, "--help"], [sys.executable, "-c", ""])
    )
    print(f"egeria --help: {ours:.2f} s; Python alone: {bare:.2f} s")
    with TemporaryDirectory() as scratch:
        prepare(Path(scratch, "project"), mosaic(args.cache or scratch, args.megapixels), args.labels)
        for screen in args.screens:
            graphics, columns, rows = re.split("[:x](?=[0-9])", screen)
            measure(Path(scratch, "project"), args.keys, (int(columns), int(rows)), graphics)
