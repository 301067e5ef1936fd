"""The commands that add, rename, merge and remove classes."""

from typing import TYPE_CHECKING

from typer import Typer

from egeria_al.cli import options as o
from egeria_al.cli.output import show_table, suggest

if TYPE_CHECKING:
    from egeria_al import Project

app = Typer(
    name="classes",
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Add, rename, merge or remove classes. Codes never change.\n\n\b\nExample:\n  egeria classes add hyacinth",
)


def _show_classes(project: "Project", next_command: str) -> None:
    """Print the classes with their codes, and suggest the next command."""
    show_table(("class", "code"), list(project.class_codes.items()))
    suggest(next_command, project.folder)


@app.command()
def add(name: str, project: o.Folder = None) -> None:
    """Add a class, or bring back a removed one with its labels.

    \b
    Example:
      egeria classes add hyacinth
    """
    opened = o.open_project(project)
    opened.add_class(name)
    _show_classes(opened, "label")


@app.command()
def rename(old: str, new: str, project: o.Folder = None) -> None:
    """Give a class another name.

    \b
    Example:
      egeria classes rename weed egeria
    """
    opened = o.open_project(project)
    opened.rename_class(old, new)
    _show_classes(opened, "train")


@app.command()
def merge(source: str, target: str, project: o.Folder = None) -> None:
    """Count the labels of SOURCE as TARGET from now on.

    \b
    Example:
      egeria classes merge shallows water
    """
    opened = o.open_project(project)
    opened.merge_classes(source, target)
    _show_classes(opened, "train")


@app.command()
def remove(name: str, project: o.Folder = None) -> None:
    """Stop using a class. Its labels are kept, and `classes add` brings it back with them.

    \b
    Example:
      egeria classes remove shadow
    """
    opened = o.open_project(project)
    opened.remove_class(name)
    _show_classes(opened, "train")
