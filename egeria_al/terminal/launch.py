"""Opening the screen, and restoring the terminal however the session ends."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from egeria_al.core.errors import ArgumentError, ProjectError, WaitingWarning
from egeria_al.core.tiles import Point, PointPair, Tile
from egeria_al.learning.session import Session
from egeria_al.monitoring.bed_review import BedSession
from egeria_al.monitoring.beds import Bed
from egeria_al.project import Project
from egeria_al.terminal import has_terminal
from egeria_al.terminal.detect import detect
from egeria_al.terminal.graphics import FORGET_KITTY_IMAGE

# After a signal, the process is ended by force after this many seconds, in case the terminal no longer takes output. A
# busy machine needs several seconds to restore the terminal.
EXIT_TIMEOUT = 10.0
KILLED_BY = 128  # the exit status is this plus the signal's number, as in shells
COLOUR_SYSTEMS = {16: "standard", 256: "256"}  # so that the legend has the picture's colours
GRAPHICS = ("auto", "kitty", "sixel", "blocks")


@dataclass(frozen=True)
class SessionResult:
    """How a session on the screen ended.

    Attributes
    ----------
    answers : int
        The number of answers that were given and not undone. All are on disk.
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
        The project. Each answer is stored in it at once.
    survey : str, optional
        The survey to label; by default the newest.
    strategy : str, optional
        How tiles are chosen, by name or as "module:function"; by default the project's own strategy.
    first : list of Tile, optional
        Tiles to ask about before any other.
    review : int, optional
        Begin with this many of the labels most likely to be wrong.
    graphics : {"auto", "kitty", "sixel", "blocks"}, default="auto"
        How to draw pictures.

    Returns
    -------
    SessionResult
        How the session ended. It is returned when the user quits.

    Raises
    ------
    ArgumentError
        If there is no terminal, or the survey, the strategy or the kind of graphics is unknown.
    ProjectError
        If none of the survey's images can be shown.
    """
    _check_terminal(graphics)
    with project.session(survey=survey, strategy=strategy, first=first, review=review) as session:
        if not session.imagery.images():
            raise ProjectError(f"No image of {session.survey} can be shown. Use `Project.relink` or `Project.add`.")
        return _run_screen(session, graphics)


def audit_in_terminal(
    project: Project,
    points: Sequence[Point | PointPair],
    *,
    graphics: str = "auto",
    greeting: str = "",
    more: Callable[[], tuple[Sequence[PointPair], str]] | None = None,
) -> SessionResult:
    """Ask for the class at audit points on the screen, with the map hidden, as `egeria audit` does.

    Parameters
    ----------
    project : Project
        The project. Each answer is stored in it at once.
    points : list of Point or PointPair
        The points, from `Project.audit` or `Project.audit_change`. A pair's two dates are shown side by side.
    graphics : {"auto", "kitty", "sixel", "blocks"}, default="auto"
        How to draw pictures.
    greeting : str, optional
        A line to show under the first picture.
    more : callable, optional
        Called without arguments, in another thread, whenever no place is left. It returns further pairs, or none to
        finish the audit, and plain text to show, such as each site's verdict. It may use the project, and must not
        print. If it raises an error, the screen shows that and offers to try again.

    Returns
    -------
    SessionResult
        How the session ended. It is returned when the user quits, and a running call of `more` has ended.
        Without points or `more`, it is returned at once.

    Raises
    ------
    ArgumentError
        If there is no terminal, the kind of graphics is unknown, or a point is not from this project.
    """
    if not points and more is None:
        return SessionResult(0, 0)
    _check_terminal(graphics)
    with project.session(points=points, more=more) as session:
        return _run_screen(session, graphics, greeting)


def review_beds_in_terminal(project: Project, beds: Sequence[Bed], *, graphics: str = "auto") -> SessionResult:
    """Show gained and lost beds on both dates, to be confirmed or rejected, as `egeria change --review` does.

    Parameters
    ----------
    project : Project
        The project. Each answer is stored in it at once, as `Project.answer_bed` stores it.
    beds : list of Bed
        From `Change.beds`. Those that are confirmed already are left out.
    graphics : {"auto", "kitty", "sixel", "blocks"}, default="auto"
        How to draw pictures.

    Returns
    -------
    SessionResult
        How the session ended. It is returned when the user quits, or at once if no bed is left to ask about.

    Raises
    ------
    ArgumentError
        If there is no terminal, or the kind of graphics is unknown.
    """
    if not (unconfirmed := [bed for bed in beds if not bed.is_confirmed]):
        return SessionResult(0, 0)
    _check_terminal(graphics)
    with project.session(beds=unconfirmed) as session:
        return _run_screen(session, graphics, "New beds come first, the farthest from any known bed at the front.")


def _check_terminal(graphics: str) -> None:
    """Raise `ArgumentError` if the kind of graphics is unknown, or there is no terminal."""
    if graphics not in GRAPHICS:
        raise ArgumentError(f"There are no graphics {graphics!r}. Choose from: {', '.join(GRAPHICS)}.")
    if not has_terminal():
        raise ArgumentError("The screen needs a terminal. Without one, use Project.label or Project.answer.")


def _run_screen(session: Session, graphics: str, greeting: str = "") -> SessionResult:
    """Run the screen until the user quits or a signal arrives, then restore the signal handlers."""
    found = detect(graphics)
    # Textual reads this variable when it is imported. It is imported only now, while the learner's process starts.
    os.environ["TEXTUAL_COLOR_SYSTEM"] = COLOUR_SYSTEMS.get(found.colours, "truecolor")
    from egeria_al.terminal.app import LabelApp
    from egeria_al.terminal.beds import BedApp

    app = (BedApp if isinstance(session, BedSession) else LabelApp)(session, found, greeting)

    def leave(number: int, frame: object) -> None:
        watchdog = threading.Timer(EXIT_TIMEOUT, os._exit, [KILLED_BY + number])
        watchdog.daemon = True
        watchdog.start()
        app.exit(return_code=KILLED_BY + number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, leave) for number in numbers}
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("always", WaitingWarning)
            warnings.showwarning = lambda *warning, **_: app.say_waiting()
            app.run()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if app.graphics.protocol == "kitty":
            with suppress(OSError):
                sys.stdout.write(FORGET_KITTY_IMAGE)
    if session.refill_thread and not app.return_code:  # the caller must not use the project while `more` does
        sys.stderr.write("Every answer is stored. Waiting for the check of the verdicts to end.\n")
        session.end_refill()
    return SessionResult(session.answers_given, app.return_code or 0)
