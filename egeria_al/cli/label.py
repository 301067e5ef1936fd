from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from egeria_al.cli import options as o
from egeria_al.cli import pointing
from egeria_al.cli.output import show, suggest
from egeria_al.errors import EgeriaError

if TYPE_CHECKING:
    from egeria_al.project.workspace import Workspace
    from egeria_al.tiles import Tile


def label(
    project: o.Folder = None,
    survey: o.Survey = None,
    strategy: Annotated[
        str | None, Option(help="disagreement, margin, random, one of modAL's, or module:function.")
    ] = None,
    pixel: pointing.Pixel = None,
    image: pointing.Image = None,
    lonlat: pointing.LonLat = None,
    graphics: o.Graphics = o.Drawing.auto,
) -> None:
    """Label the tiles that teach most, one key each.

    With --pixel or --lonlat it begins at that tile and goes on with those most like it.

    \b
    Example:
      egeria label
      egeria label --lonlat=-121.6072,38.0464
    """
    if not o.has_terminal():
        raise EgeriaError(
            "`egeria label` needs a terminal (over SSH, use ssh -t). Without one, use `egeria labels import`, "
            "`egeria labels add`, or Project.query and Project.label in Python."
        )
    work = o.open_workspace(project)
    example = pointing.pointed_tile(work, pixel, image, lonlat, survey)
    first = [example, *o.as_project(work).query(10, survey=survey, like=example)] if example else []
    labelling_screen(work, survey, strategy, graphics, "label", first)


def labelling_screen(
    work: "Workspace",
    survey: str | None,
    strategy: str | None,
    graphics: str,
    mode: str,
    first: "Sequence[Tile]" = (),
    review_size: int = 40,
) -> None:
    from contextlib import closing

    from egeria_al.project.asking import resolve_strategy
    from egeria_al.project.background import BackgroundTutor
    from egeria_al.project.session import Session

    session = Session(work, survey, strategy)
    resolve_strategy(strategy or "disagreement")
    if not session.images():
        raise EgeriaError(f"No image of {session.survey} can be shown. Use `egeria images relink` or `egeria add`.")
    with closing(BackgroundTutor(work.folder)) as tutor:
        from egeria_al.terminal.launch import run_screen

        status = run_screen(session, tutor, graphics, mode, [session.question_of(tile) for tile in first], review_size)
    counts = session.counts()
    listed = ", ".join(f"{session.classes[code]} {count}" for code, count in counts.items())
    show(f"Answers stored: {session.answers_given}. Labels now: {listed}.")
    suggest("train" if sum(map(bool, counts.values())) > 1 else "label", work.folder)
    raise Exit(status)
