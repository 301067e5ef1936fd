"""Opening the full screen from a command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typer import Exit

from egeria_al.cli.options import after_labelling
from egeria_al.cli.output import show, suggest
from egeria_al.errors import EgeriaError

if TYPE_CHECKING:
    from egeria_al.project.workspace import Workspace
    from egeria_al.tiles import Point, Tile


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
    suggest(after_labelling(work), work.folder)
    raise Exit(status)


def audit_screen(work: "Workspace", survey: str, points: "list[Point]", graphics: str) -> None:
    from egeria_al.project.session import Session
    from egeria_al.terminal.launch import run_screen

    session = Session(work, survey)
    if status := run_screen(session, None, graphics, "audit", [session.question_of(point) for point in points]):
        raise Exit(status)
