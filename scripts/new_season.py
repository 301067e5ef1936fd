"""Start a new season's project from last season's labelled examples.

The old labels stay on the old pixels, where they still teach what each class looks like. None is carried
to the same place in the new imagery, because weed moves.
"""

import argparse
import shutil
import sys
from pathlib import Path

from egeria_al import EgeriaError, Project


def new_season(last, folder, images, survey):
    if survey in last.surveys:
        raise EgeriaError(f"{last.folder} has a survey {survey!r} already. Give the new season a name of its own.")
    project = last.copy(folder)  # refuses a folder that holds anything
    try:
        labelled = {label.tile.image for label in project.labels}
        project.remove([image for old in project.surveys.values() for image in old if image not in labelled])
        project.add(images, survey=survey)
        project.train()
    except BaseException:
        project.close()
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return project


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("last", type=Path, help="last season's project")
    parser.add_argument("folder", type=Path, help="where the new project is to live")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--survey", required=True, help="a name for the new season")
    args = parser.parse_args()
    try:
        started = new_season(Project.open(args.last), args.folder, args.images, args.survey)
    except EgeriaError as error:
        sys.exit(f"Error: {error}")
    print(f"{len(started.labels)} examples carried over. Next: egeria label --project {args.folder}")
