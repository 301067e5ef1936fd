"""Time `egeria classify` beside merely decoding the file, and beside a scikit-image and scikit-learn pipeline."""

import argparse
import cProfile
import os
import pstats
import subprocess
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import rasterio
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmark_data import CLASSES, label_until, mosaic, resident_mb, sample_project, sample_square
from egeria_al import EgeriaWarning, Model, Project
from egeria_al.model.adapt import NO_ADAPTATION
from pseudo_terminal import EGERIA

HAZE_GAIN, HAZE_VEIL = 0.7, (50, 35, 25)
STAGES = {
    "decoding": ["read_stored"],
    "features: colour and texture sums": ["tile_sums"],
    "features: cell colours, for borders": ["_encode_colours"],
    "features: ratios and logarithms": ["_own_features", "_round_to_steps"],
    "features: context": ["with_context"],
    "trees and linear model": ["_vote", "_weighted_sums"],
    "borders": ["cell_scores", "_paint"],
    "counting, overviews, compression": ["count_values", "compress_block"],
}


def decode(path):
    start = time.perf_counter()
    with rasterio.Env(GDAL_CACHEMAX=1 << 20), rasterio.open(path) as source:
        for _, window in source.block_windows(1):
            source.read(window=window)
        return time.perf_counter() - start, source.width * source.height / 1e6


def command(*arguments):
    """Seconds and peak megabytes of the whole command."""
    start, peak = time.perf_counter(), 0.0
    process = psutil.Popen([EGERIA, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, resident_mb(process))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"egeria {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - start, peak


def classify(image, model, *options):
    with TemporaryDirectory(dir=model.parent) as out:
        return command("classify", image, "--model", model, "-o", out, *options)


def peer_speed():
    """Megapixels a second of multi-scale filters averaged over tiles, then a random forest; decoding not counted."""
    pixels = sample_square()[0]

    def describe():
        bands = [multiscale_basic_features(band, sigma_min=1, sigma_max=16, workers=1) for band in pixels]
        return np.hstack([band.reshape(64, 16, 64, 16, -1).mean(axis=(1, 3)).reshape(64 * 64, -1) for band in bands])

    rows = describe()[::13]
    forest = RandomForestClassifier(random_state=0).fit(rows, rows[:, 0] > np.median(rows[:, 0]))
    start = time.perf_counter()
    forest.predict(describe()).reshape(64, 64).repeat(16, 0).repeat(16, 1)
    return pixels[0].size / 1e6 / (time.perf_counter() - start)


def beside_peers(image, model):
    floor, megapixels = decode(image)
    (one, _), (every, peak) = classify(image, model, "--jobs", 1), classify(image, model)
    peer = peer_speed()
    print(f"{megapixels:.0f} megapixels. Megapixels a second:")
    print(f"  decoding alone {megapixels / floor:.0f}; scikit-image and scikit-learn {peer:.2f}")
    print(
        f"  egeria, one job {megapixels / one:.1f}: {one / floor:.2f} times decoding, "
        f"{megapixels / one / peer:.0f} times the peer"
    )
    print(f"  egeria, {os.cpu_count()} jobs {megapixels / every:.1f}; peak {peak:.0f} MB")
    loaded, profile = Model.load(model), cProfile.Profile()
    profile.runcall(lambda: loaded.classify(image).write(model.with_name("profiled.tif"), jobs=1))
    stats = pstats.Stats(profile)
    seconds = {name: row[3] for (file, _, name), row in stats.stats.items() if "egeria_al" in file}
    spent = {stage: sum(seconds[name] for name in names) for stage, names in STAGES.items()}
    print("Nanoseconds a pixel, by stage:")
    for stage, total in (spent | {"the rest": stats.total_tt - sum(spent.values())}).items():
        print(f"  {stage:40} {total / megapixels * 1e3:5.2f}")


def draw_frames(folder, count):
    pixels, _ = sample_square()
    frames = folder / f"frames-{count}"
    frames.mkdir()
    for i in range(count):
        with rasterio.open(frames / f"{i}.jpg", "w", "JPEG", 512, 512, 3, dtype="uint8") as out:
            out.write(pixels[:, i : i + 512, 512 - i : 1024 - i])
    return frames


def small_frames(folder, model):
    few, many = (classify(draw_frames(folder, count), model, "--jobs", 1)[0] for count in (50, 500))
    print(
        f"Frames of 512 x 512, one job: 50 in {few:.1f} s, 500 in {many:.1f} s; {(many - few) / 450 * 1e3:.0f} ms each"
    )


def model_of_other_light(folder):
    """Trained on the mosaic's piece as it would look in haze."""
    pixels, place = sample_square()
    hazy = folder / "hazy.tif"
    with rasterio.open(hazy, "w", "GTiff", *pixels.shape[1:], 3, dtype="uint8", **place) as out:
        out.write((pixels * HAZE_GAIN + np.reshape(HAZE_VEIL, (3, 1, 1))).astype(np.uint8))
    with Project.create(folder / "hazy", hazy, CLASSES) as project:
        label_until(project, 200, np.random.default_rng(0))
        project.train().save(folder / "hazy.model")
    return folder / "hazy.model"


def adaptation(folder, image):
    """The best of three runs each, in turns."""
    model = model_of_other_light(folder)
    with warnings.catch_warnings(action="ignore", category=EgeriaWarning):  # that its map is unchecked
        matched = Model.load(model).classify(image).write(folder / "matched.tif").adaptation
    if matched == NO_ADAPTATION:
        raise SystemExit("The mosaic was taken to be in the model's light, so there is nothing to time.")
    for subject in (image, draw_frames(folder, 100)):
        runs = [
            [classify(subject, model, "--jobs", 1, flag)[0] for flag in ("--adapt", "--no-adapt")] for _ in range(3)
        ]
        adapted, plain = np.min(runs, axis=0)
        print(f"{subject.name}: {adapted:.1f} s, and {plain:.1f} s without; {adapted / plain - 1:+.0%}")


def labelled_survey(folder, image):
    """`map` beside decoding, best of three in turns: after more labels, and when `train` has been run on them."""
    project, rng = folder / "survey", np.random.default_rng(0)
    command("init", project, image, "--classes", ",".join(CLASSES))
    runs = []
    for _ in range(3):
        seconds = [decode(image)[0]]
        for is_trained in (False, True):
            with Project.open(project) as opened:
                label_until(opened, max(len(opened.labels), 200) + 10, rng)
                if is_trained:
                    opened.train()
            seconds.append(command("map", "--project", project, "-o", folder / "maps", "--overwrite")[0])
        runs.append(seconds)
    floor, untrained, trained = np.min(runs, axis=0)
    print(f"decoding {floor:.1f} s; map {trained:.1f} s, and {untrained:.1f} s if it must train first")


def growth(cache, model, megapixels):
    for size in (megapixels // 10, megapixels):
        seconds, peak = classify(
            mosaic(cache, size), model, "--patches", "gpkg", "--patch-classes", "egeria", "--jobs", 1
        )
        print(
            f"{size} megapixels, one job, with the polygons of egeria: {seconds:.0f} s, peak {peak:.0f} MB", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=int, default=400)
    parser.add_argument(
        "--growth", type=int, metavar="MEGAPIXELS", help="instead, compare this size with a tenth of it"
    )
    parser.add_argument("--adaptation", action="store_true", help="instead, what matching other light costs")
    parser.add_argument("--map", action="store_true", help="instead, `map` of a labelled survey")
    parser.add_argument("--cache", type=Path, help="keep the mosaics in this folder")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = Path(scratch)
        sample_project(folder / "project", 200).train().save(folder / "model")
        classify(mosaic(folder, 1), folder / "model", "--confidence")  # compiles the kernels
        if args.adaptation:
            adaptation(folder, mosaic(args.cache or folder, args.megapixels))
        elif args.map:
            labelled_survey(folder, mosaic(args.cache or folder, args.megapixels))
        elif args.growth:
            growth(args.cache or folder, folder / "model", args.growth)
        else:
            beside_peers(mosaic(args.cache or folder, args.megapixels), folder / "model")
            small_frames(folder, folder / "model")
