"""The labelling screen. It works through a `Session`, and never touches the model or the database itself."""

import sys


def has_terminal() -> bool:
    """Tell whether stdin, stdout and stderr are all connected to a terminal."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
