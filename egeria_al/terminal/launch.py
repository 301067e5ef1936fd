"""Opening the screen, and leaving the terminal sane however it ends."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from egeria_al.core.errors import ArgumentError, ProjectError
from egeria_al.core.tiles import Point, PointPair, Tile
from egeria_al.learning.session import Session
from egeria_al.project import Project
from egeria_al.terminal import has_terminal
from egeria_al.terminal.detect import detect
from egeria_al.terminal.graphics import FORGET_KITTY_IMAGE

# Seconds to leave in, should the terminal no longer take output. A busy machine needs several to restore it.
LAST_WORDS = 10.0
KILLED_BY = 128  # plus a signal's number, as shells give it
COLOUR_SYSTEMS = {16: "standard", 256: "256"}  # so that the legend has the picture's colours
GRAPHICS = ("auto", "kitty", "sixel", "blocks")


@dataclass(frozen=True)
class SessionResult:
    """How a session on the screen ended.

    Attributes
    ----------
    answers : int
        The answers that were given and not undone. All are on disk.
    exit_status : int
        0 if the user quit; 128 plus the signal's number if it was interrupted.
    """

    answers: int
    exit_status: int


def label_in_terminal(
    project: Project,
    *,
    survey: str | None = None,
    strategy: str | None = None,
    first: Sequence[Tile] = (),
    review: int | None = None,
    graphics: str = "auto",
) -> SessionResult:
    """Open the labelling screen, as `egeria label` and `egeria labels review` do.

    Parameters
    ----------
    project : Project
        Gets each answer as it is given.
    survey : str, optional
        By default the newest.
    strategy : str, optional
        How tiles are chosen, by name or as "module:function"; by default as the project says.
    first : list of Tile, optional
        Tiles to ask about before any other.
    review : int, optional
        Begin with this many of the labels most likely to be wrong.
    graphics : {"auto", "kitty", "sixel", "blocks"}, default="auto"
        How to draw pictures.

    Returns
    -------
    SessionResult
        Once the user has quit.

    Raises
    ------
    EgeriaError
        If there is no terminal, or none of the survey's images can be shown.
    """
    _check_terminal(graphics)
    with project.session(survey=survey, strategy=strategy, first=first, review=review) as session:
        if not session.imagery.images():
            raise ProjectError(f"No image of {session.survey} can be shown. Use `Project.relink` or `Project.add`.")
        return _run(session, graphics)


def audit_in_terminal(
    project: Project, points: Sequence[Point | PointPair], *, graphics: str = "auto", greeting: str = ""
) -> SessionResult:
    """Ask for the class at audit points on the screen, with the map hidden, as `egeria audit` does.

    Parameters
    ----------
    project : Project
        Gets each answer as it is given.
    points : list of Point or PointPair
        From `Project.audit` or `Project.audit_change`. A pair's two dates are shown side by side.
    graphics : {"auto", "kitty", "sixel", "blocks"}, default="auto"
        How to draw pictures.
    greeting : str, optional
        A line to show under the first picture.

    Returns
    -------
    SessionResult
        Once the user has quit, or at once if there are no points.

    Raises
    ------
    EgeriaError
        If there is no terminal, or a point is not the project's.
    """
    if not points:
        return SessionResult(0, 0)
    _check_terminal(graphics)
    with project.session(points=points) as session:
        return _run(session, graphics, greeting)


def _check_terminal(graphics: str) -> None:
    if graphics not in GRAPHICS:
        raise ArgumentError(f"There are no graphics {graphics!r}. Choose from: {', '.join(GRAPHICS)}.")
    if not has_terminal():
        raise ArgumentError("The screen needs a terminal. Without one, use Project.label or Project.answer.")


def _run(session: Session, graphics: str, greeting: str = "") -> SessionResult:
    found = detect(graphics)
    # Textual reads this as it loads, which it does while the learner starts.
    os.environ["TEXTUAL_COLOR_SYSTEM"] = COLOUR_SYSTEMS.get(found.colours, "truecolor")
    from egeria_al.terminal.app import LabelApp

    app = LabelApp(session, found, greeting)

    def leave(number: int, frame: object) -> None:
        watchdog = threading.Timer(LAST_WORDS, os._exit, [KILLED_BY + number])
        watchdog.daemon = True
        watchdog.start()
        app.exit(return_code=KILLED_BY + number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, leave) for number in numbers}
    try:
        with warnings.catch_warnings(action="ignore"):
            app.run()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if app.graphics.protocol == "kitty":
            with suppress(OSError):
                sys.stdout.write(FORGET_KITTY_IMAGE)
    return SessionResult(session.answers_given, app.return_code or 0)
