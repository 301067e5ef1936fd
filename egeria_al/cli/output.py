"""Printing for the command line: results go to stdout, and progress, notes and hints to stderr.

Text that came from users is never read as markup or escape codes.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from egeria_al.cli.spelling import for_command_line, shell_word

if TYPE_CHECKING:
    from egeria_al import Project, Standing

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
QUIET_SECONDS = 5  # the time between lines of progress when there is no terminal


def printable(text: object) -> str:
    """Convert a value to text, and replace every control character except the newline."""
    return CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(text))


def show(text: str = "") -> None:
    """Print a result to stdout, with Python names rewritten for the command line."""
    print(printable(for_command_line(text)), flush=True)


def say(text: str) -> None:
    """Print a note, hint or error to stderr, with Python names rewritten for the command line."""
    print(printable(for_command_line(text)), file=sys.stderr, flush=True)


def show_json(value: object) -> None:
    """Print a value to stdout as JSON. Values that JSON lacks, such as paths, become strings."""
    print(json.dumps(_respelled(value), indent=2, default=str))


def _respelled(value: object) -> object:
    """Return plain values with their messages rewritten for the command line."""
    if isinstance(value, dict):
        return {_respelled(key): _respelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_respelled(item) for item in value]
    return for_command_line(value) if isinstance(value, str) else value


def show_table(headings: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int = 1) -> None:
    """Print a table without cutting off any cell. The first `text_columns` are aligned left, and the others right."""
    from rich.cells import cell_len

    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        show(
            "  ".join(
                cell + gap if i < text_columns else gap + cell
                for i, (cell, gap) in enumerate(zip(row, gaps, strict=True))
            ).rstrip()
        )


def show_standings(standings: dict[str, "Standing"]) -> None:
    """Print a line on how far each survey's map rests on its own labels."""
    for survey, standing in standings.items():
        show(f"{survey} is {standing}.")


def short_path(path: Path) -> str:
    """Return a path relative to the working directory if it lies inside it, and otherwise unchanged."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def quoted(path: Path | str) -> str:
    """Quote a path or a name as one word for the shell. A path is shortened first."""
    return shell_word(short_path(path) if isinstance(path, Path) else path)


def suggest(command: str, project: Path | None = None) -> None:
    """Print the command to run next, with --project if the project would not be found from the working directory."""
    is_found = project is None or Path.cwd().resolve().is_relative_to(project)
    say(f"Next: egeria {command}{'' if is_found or project is None else f' --project {quoted(project)}'}")


def survey_option(project: "Project", survey: str, before: str | None = None) -> str:
    """Return the --survey and --since options that select a survey or its change, leaving out any default.

    Each option begins with a space, so the result can be appended to a command.
    """
    surveys = list(project.surveys)
    option = "" if surveys[-1:] == [survey] else f" --survey {quoted(survey)}"
    is_usual = before is None or (before, survey) in pairwise(surveys)
    return option if is_usual else f"{option} --since {quoted(str(before))}"


def suggest_next(project: "Project", survey: str | None = None, step: list[str] | None = None) -> None:
    """Print `step` as the command to run next. By default it is the project's next step, as `status` names it."""
    suggest(" ".join(map(quoted, step or project.next_step(survey))), project.folder)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """Show a progress bar, and yield the function `progress(done, total)` that updates it.

    Without a terminal, a line is printed every few seconds instead.
    """
    if not sys.stderr.isatty():
        start = last = time.monotonic()

        def line(done: float, total: float) -> None:
            nonlocal last
            if done and time.monotonic() - last >= QUIET_SECONDS:
                last = time.monotonic()
                say(f"{title}: {done / total:.0%}, about {(last - start) * max(total / done - 1, 0):.0f} s left")

        yield line
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
