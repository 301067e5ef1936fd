"""Retrain, and replace a model file only if the new model is no worse on held-out labels. Meant for cron.

A fifth of the labels, fixed by their places, never trains a model of this script. Let no other program
write the model file: one that has seen those labels would always win.
"""

import argparse
import sys
import zlib
from pathlib import Path

from egeria_al import EgeriaError, Model, Project

FEWEST_HELD_OUT = 10


def is_held_out(label):
    return zlib.crc32(repr(tuple(label.tile.window)).encode()) % 5 == 0


def right_answers(model, labels):
    maps = {image: model.classify(image) for image in {label.tile.image for label in labels}}
    right = 0
    for label in labels:
        codes = maps[label.tile.image].to_pixels(label.tile.window).ravel().tolist()
        right += dict(enumerate(model.classes)).get(max(set(codes), key=codes.count)) == label.name
    return right


def retrain_if_no_worse(project, path):
    """Returns whether the file was replaced, and a line for the log."""
    if path.resolve() == project.folder / "egeria.model":
        raise EgeriaError(
            f"{path} is trained on all labels, so it would always win. Name a file for this script alone."
        )
    held_out = [label for label in project.labels if is_held_out(label)]
    if len(held_out) < FEWEST_HELD_OUT:
        raise EgeriaError(f"Only {len(held_out)} labels are held out, too few to judge by. Label more first.")
    candidate = project.train(labels=[label for label in project.labels if not is_held_out(label)])
    new = right_answers(candidate, held_out)
    old = right_answers(Model.load(path), held_out) if path.exists() else 0
    if new >= old:
        candidate.save(path)
    return new >= old, f"Right on {len(held_out)} held-out labels: new {new}, old {old}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("model", type=Path, help="the model file in use")
    args = parser.parse_args()
    try:
        replaced, figures = retrain_if_no_worse(Project.open(args.project), args.model)
    except EgeriaError as error:
        sys.exit(f"Error: {error}")
    print(figures, f"{'Wrote' if replaced else 'Kept'} {args.model}")
