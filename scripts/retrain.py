"""Train a model from a project's stored labels with other settings. The project itself is not changed."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from egeria_al import EgeriaError, Project


def retrain(project, output, **settings):
    with TemporaryDirectory() as scratch, project.copy(Path(scratch, "trial")) as trial:
        trial.configure(**settings)
        model = trial.train()
    model.save(output)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("output", type=Path, help="the model file to write")
    parser.add_argument("--tile-size")
    parser.add_argument("--pruner")
    parser.add_argument("--recipe")
    parser.add_argument("--seed", type=int)
    args = vars(parser.parse_args())
    try:
        print(retrain(Project.open(args.pop("project")), **args))
    except EgeriaError as error:
        sys.exit(f"Error: {error}")
