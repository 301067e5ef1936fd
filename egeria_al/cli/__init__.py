"""The `egeria` command. Each subcommand parses its options, calls the public API and prints the result.

Slow imports are put off until a subcommand runs.
"""

import gc
import io
import os
import sys
import warnings

import typer

from egeria_al import __version__
from egeria_al.cli import audit, classes, edits, images, labels, surveys
from egeria_al.cli.experiments import compare, demo, simulate, sizes
from egeria_al.cli.help import InOrderOfWork
from egeria_al.cli.images import add
from egeria_al.cli.labels import label
from egeria_al.cli.maps import classify, map_survey
from egeria_al.cli.options import OPENED
from egeria_al.cli.output import say
from egeria_al.cli.projects import init, merge, pack, set_settings, status, train
from egeria_al.cli.reports import change, evidence, field, report
from egeria_al.core.errors import EgeriaError, EgeriaWarning

app = typer.Typer(cls=InOrderOfWork, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo,
    init,
    set_settings,
    add,
    label,
    merge,
    pack,
    status,
    train,
    map_survey,
    classify,
    audit.audit,
    report,
    change,
    evidence,
    field,
    simulate,
    compare,
    sizes,
):
    # `set_settings` and `map_survey` have longer names only because `set` and `map` are Python built-ins.
    app.command(command.__name__.partition("_")[0])(command)
for group in (labels.app, edits.app, classes.app, images.app, surveys.app):
    app.add_typer(group)


def _print_version(wanted: bool) -> None:
    """Print the version and exit, if --version was given."""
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
    """Print an `EgeriaWarning` as a note, and hide all other warnings."""
    if issubclass(category, EgeriaWarning):
        say(f"Note: {message}")


def main() -> None:
    """Run the command line, and turn expected errors into a message and an exit status."""
    sys.setswitchinterval(0.0005)  # a thread that returns from a kernel should not wait 5 ms for the interpreter lock
    os.environ.setdefault("TEXTUAL_FPS", "250")  # a picture should not wait 17 ms for Textual's next frame
    gc.set_threshold(100_000)  # with the default, garbage collection takes a fifth of the start-up time
    # The work is already divided among the cores by blocks, so more BLAS threads would only compete.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings(), OPENED:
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
        gc.freeze()  # this skips the garbage collection at exit, which takes as long as that at start-up
