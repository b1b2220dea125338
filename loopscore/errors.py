"""The three ways in which work stops short, and the exit codes."""

DONE, INCOMPLETE, BAD_INPUT, GATE_FAILED, INTERRUPTED = 0, 1, 2, 3, 130


class BadInput(Exception):
    """The user has to change something. The message says what; the exit code is 2."""


class RunError(Exception):
    """One run cannot go on, through no fault of its agent. The other runs carry on."""


class Interrupted(Exception):
    """Ctrl-C or a signal ended the work."""
