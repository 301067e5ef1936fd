"""Write the report, the table of sites and the evidence for each flight after the first, and print the verdicts."""

import argparse
import sys
from itertools import pairwise
from pathlib import Path

from egeria_al import EgeriaError, Project, Report


def write_results(project, before, after, folder):
    """Write the files of one change, and return the change, or None if the two surveys share no ground."""
    report = Report(project, after, since=before)
    report.write_html(folder / f"{after}.html")
    if (change := report.change) is None:
        return None
    report.write_sites(folder / f"{after}-sites.csv")
    if change.classes[project.target].audited_net is not None:
        report.write_evidence(folder / f"{after}-evidence.zip")
    return change


def print_verdicts(change, target):
    """Print a line for each site and each group that both surveys cover."""
    for kind, grounds in (("site", change.zones), ("group", change.groups)):
        for name, classes in grounds.items():
            if classes:
                print(f"{change.before} to {change.after}, {kind} {name}: {classes[target].verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("output", type=Path, help="a folder for this script alone, since its files are replaced")
    args = parser.parse_args()
    try:
        with Project.open(args.project) as project:
            for before, after in pairwise(project.surveys):
                if change := write_results(project, before, after, args.output):
                    print_verdicts(change, project.target)
    except EgeriaError as error:
        sys.exit(f"Error: {error}")
