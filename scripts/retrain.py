"""Train a model from a project's stored labels with other settings. The project itself is not changed."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from egeria_al import EgeriaError, Model, Project


def retrain(project, output, **settings):
    if Path(output).exists():
        try:
            Model.load(output)
        except EgeriaError:
            raise EgeriaError(f"{output} exists and is no model. Choose another name.") from None
    with TemporaryDirectory() as scratch, project.copy(Path(scratch, "trial")) as trial:
        trial.configure(**settings)
        model = trial.train()
    model.save(output)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("output", type=Path, help="the model file to write; an earlier model there is replaced")
    parser.add_argument("--tile-size")
    parser.add_argument("--pruner")
    parser.add_argument("--recipe")
    parser.add_argument("--seed", type=int)
    args = vars(parser.parse_args())
    try:
        model = retrain(Project.open(args.pop("project")), **args)
    except EgeriaError as error:
        sys.exit(f"Error: {error}")
    print(f"Model {model.id}, with {model.n_trees} trees, is in {args['output']}")
