"""Failures that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""


class TooLargeError(InputError):
    """Input beyond a stated limit."""


class CorruptBundleError(InputError):
    """A bundle whose files are missing or changed."""


class RunError(Exception):
    """The input was fine, but the run cannot go on."""


class BusyError(RunError):
    """Another run has the workspace."""


class GateError(RunError):
    """The winner failed a gate."""


@contextmanager
def explained() -> Iterator[None]:
    """The system's own refusals, as the kinds above. One that names a file is most likely about a wrong path."""
    try:
        yield
    except OSError as error:
        if error.filename:
            raise InputError(f"{error.filename}: {error.strerror}.") from error
        raise RunError(f"{error.strerror or error}.") from error
    except MemoryError as error:
        raise RunError("There is not enough memory. For training, lower data.max_family_rows.") from error
