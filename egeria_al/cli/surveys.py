"""The commands for surveys: list, rename, date and align."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Context, Option, Typer

from egeria_al.cli import options as o
from egeria_al.cli.output import progress_bar, say, show, show_json, show_table, suggest_next

if TYPE_CHECKING:
    from egeria_al import Project

DATE_SOURCES = {"given": "you", "name": "its name", "files": "its files", "saved": "when its files were saved"}

Name = Annotated[str, Argument(metavar="SURVEY", help="The survey.", autocompletion=o.complete_surveys)]
Date = Annotated[
    str | None, Option(help="When it was flown, as 2027-06-14 or 2027-06. Default: from the survey's name or files.")
]
Aligned = Annotated[
    bool | None,
    Option(
        help="Give --no-aligned if you drew on the image files of a survey that was then moved. "
        "Give --aligned to accept a mask that seems flipped."
    ),
]

app = Typer(name="surveys", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def surveys(context: Context, project: o.Folder = None, json: o.Json = False) -> None:
    """List, rename, date or align the surveys.

    \b
    Example:
      egeria surveys
    """
    if context.invoked_subcommand is None:
        list_surveys(project, json)
    elif project or json:
        raise typer.BadParameter(f"give the options after `{context.invoked_subcommand}`")


@app.command("list")
def list_surveys(project: o.Folder = None, json: o.Json = False) -> None:
    """Show the surveys, oldest first, with their dates and offsets.

    \b
    Example:
      egeria surveys list
    """
    _show_surveys(o.open_project(project), json)


@app.command()
def rename(
    survey: Name,
    name: Annotated[str, Argument(metavar="NAME", help="The survey's new name.")],
    project: o.Folder = None,
    json: o.Json = False,
) -> None:
    """Rename a survey. Its labels, audits and hand edits stay with it.

    \b
    Example:
      egeria surveys rename survey-1 2027-june
    """
    opened = o.open_project(project)
    opened.rename_survey(survey, name)
    _show_surveys(opened, json)


@app.command()
def date(
    survey: Name,
    date: Annotated[
        str,
        Argument(
            metavar="DATE", help="As 2027-06-14, 2027-06 or 2027; or auto, to take the date from the name and files."
        ),
    ],
    project: o.Folder = None,
    json: o.Json = False,
) -> None:
    """Say when a survey was flown. The surveys are put in the order of their dates.

    \b
    Example:
      egeria surveys date june 2027-06-14
    """
    opened = o.open_project(project)
    opened.date_survey(survey, None if date.strip().lower() == "auto" else date)
    _show_surveys(opened, json)


@app.command(context_settings={"ignore_unknown_options": True})  # so that -3,1.5 is not taken for an option
def align(
    survey: Name,
    how: Annotated[
        str,
        Argument(
            metavar="[auto|none|EAST,NORTH]",
            help="auto measures its offset, none undoes its move, and EAST,NORTH moves it by metres.",
        ),
    ] = "auto",
    project: o.Folder = None,
    json: o.Json = False,
) -> None:
    """Align a survey with the others. Its files are not changed.

    A survey that has audit answers cannot be moved.

    \b
    Example:
      egeria surveys align september
      egeria surveys align september -3,1.5
    """
    opened = o.open_project(project)
    with progress_bar("Lining up") as progress:
        aligned = opened.align_survey(survey, how, progress=progress)
    if aligned.alignment is None:
        say(f"Note: {aligned.name} shares no ground with another survey, so it lies where its files say.")
    _show_surveys(opened, json)


def _show_surveys(project: "Project", json: bool) -> None:
    """Print the surveys as a table or as JSON."""
    found = project.survey_info
    if json:
        show_json({"surveys": [asdict(survey) for survey in found]})
        return
    rows = [
        (s.name, s.date or "unknown", DATE_SOURCES.get(s.date_source or "", ""), s.alignment or "", s.images)
        + (tuple(f"{metres:+.2f}" for metres in s.offset_metres) if s.offset_metres else ("", ""))
        for s in found
    ]
    show_table(("survey", "date", "date from", "offset", "images", "moved east, m", "north, m"), rows, text_columns=4)
    for remark in filter(None, (survey.remark for survey in found)):
        show(remark)
    suggest_next(project)


def can_ask() -> bool:
    """Tell whether a person is at the terminal to answer a question."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask_order(project: "Project", new: str) -> list[str]:
    """Ask where a new survey belongs among the others, and return the whole order."""
    surveys = project.survey_info
    names = [survey.name for survey in surveys]
    say(f"The dates do not show when {new} was flown. Was it")
    for number, survey in enumerate(surveys, 1):
        say(f"  {number}  before {survey.name}{f' ({survey.date})' if survey.date else ''}")
    say(f"  {len(names) + 1}  after {names[-1]}")
    while not 1 <= (place := typer.prompt("Number", type=int, err=True)) <= len(names) + 1:
        say(f"Give a number from 1 to {len(names) + 1}.")
    return [*names[: place - 1], new, *names[place - 1 :]]
