"""The `egeria` command: a file for each verb, which parses, calls the public API and prints.

Heavy imports wait until a verb runs.
"""

import gc
import io
import os
import sys
import warnings

import typer

from egeria_al import __version__
from egeria_al.cli import audit, classes, edits, images, labels
from egeria_al.cli.experiments import compare, demo, simulate, sizes
from egeria_al.cli.help import InOrderOfWork
from egeria_al.cli.images import add
from egeria_al.cli.labels import label
from egeria_al.cli.maps import classify, map_survey
from egeria_al.cli.output import say
from egeria_al.cli.projects import init, merge, set_settings, status, train
from egeria_al.cli.reports import change, field, report
from egeria_al.core.errors import EgeriaError, EgeriaWarning

app = typer.Typer(cls=InOrderOfWork, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo,
    init,
    set_settings,
    add,
    label,
    merge,
    status,
    train,
    map_survey,
    classify,
    audit.audit,
    report,
    change,
    field,
    simulate,
    compare,
    sizes,
):
    app.command(command.__name__.partition("_")[0])(command)  # `set` and `map` are names of Python's own
for group in (labels.app, edits.app, classes.app, images.app):
    app.add_typer(group)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def egeria(
    version: bool = typer.Option(False, "--version", help="Print the version.", callback=_print_version, is_eager=True),
) -> None:
    """Map a water weed in aerial images, and say whether it went, site by site.

    In a project, `egeria status` always names the next step.

    \b
    Example:
      egeria demo
    """


def _show_warning(message: Warning | str, category: type[Warning], *place: object) -> None:
    if issubclass(category, EgeriaWarning):
        say(f"Note: {message}")


def main() -> None:
    sys.setswitchinterval(0.0005)  # a thread back from a kernel should not wait 5 ms for the lock
    os.environ.setdefault("TEXTUAL_FPS", "250")  # nor a picture 17 ms for the next frame
    gc.set_threshold(100_000)  # by default, a fifth of the start-up goes to searching fresh modules for garbage
    # Work is shared out by blocks; BLAS threads on top of that would only compete.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", EgeriaWarning)
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            app(prog_name="egeria")
    except EgeriaError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(f"Error: {place}{error.strerror or error}. Check the drive's free space and permissions, then try again.")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # and as much again on the way out
