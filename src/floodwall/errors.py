"""Failures that a user can act on. The command line prints them without a traceback."""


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
