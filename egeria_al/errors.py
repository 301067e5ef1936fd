"""What the package raises and warns with."""

import warnings


class EgeriaError(Exception):
    """A fault in the input or the state of a project. The message names the cause and the fix."""


class EgeriaWarning(UserWarning):
    """Something that the user should know, though the work goes on."""


def notify(message: str) -> None:
    warnings.warn(message, EgeriaWarning, stacklevel=3)
