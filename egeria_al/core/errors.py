"""The errors and the warning that the package raises.

A message says what happened, then what to do. It names arguments and calls as Python spells them, between
backticks: `overwrite=True`, `Project.relink(FOLDER)`. The command line rewrites those as flags and commands.
"""

import warnings


class EgeriaError(Exception):
    """The base of all errors that the package raises. The message names the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


class InputError(EgeriaError):
    """A file is missing, damaged, too large or in an unknown form, or does not fit the project or the model."""


class ArgumentError(EgeriaError):
    """An argument has a value that cannot be used, or names a class, survey or audit that does not exist."""


class UnclearOrderError(ArgumentError):
    """The dates do not show where a new survey belongs among the others. Its `survey` is the new survey's name."""

    def __init__(self, message: str, survey: str = "") -> None:
        super().__init__(message)
        self.survey = survey


class OutputError(EgeriaError):
    """A file cannot be written."""


class OutputExistsError(OutputError):
    """A file already exists where an output would be written. It is left as it is."""


class ProjectError(EgeriaError):
    """The project is missing or damaged, or is not ready for this call, as when it has too few labels."""


class ProjectLockedError(ProjectError):
    """Another program holds the project's database. The same call may succeed later."""


class NoGroundError(ProjectError):
    """No surveyed ground is left to measure: a survey misses the area or the sites, or two surveys do not overlap."""


class ClusterError(EgeriaError):
    """A dask cluster cannot be reached, or one of its workers cannot do the work as this machine would."""


class EgeriaWarning(UserWarning):
    """Something that the user should know, though the work goes on."""


class WaitingWarning(EgeriaWarning):
    """The work has stopped until another program lets go of the database."""


def warn(message: str, category: type[EgeriaWarning] = EgeriaWarning) -> None:
    """Issue an `EgeriaWarning`."""
    warnings.warn(message, category, stacklevel=3)
