"""The one place where work meets the user: what is printed, and what becomes of an error."""

import os
import sys
import traceback
from collections.abc import Callable
from datetime import UTC, datetime

from loopscore import __version__
from loopscore.errors import BAD_INPUT, DONE, INCOMPLETE, INTERRUPTED, BadInput, Interrupted, RunError
from loopscore.files import cache_folder
from loopscore.text import one_line, plain


def say(*lines: str, err: bool = False) -> None:
    """Print lines. If their reader has gone, as after `| head`, the work goes on to its true exit code."""
    stream = sys.stderr if err else sys.stdout
    try:
        stream.write("".join(f"{line}\n" for line in lines))
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def explained(error: BaseException) -> str:
    """What to tell the user. The traceback of an error that nobody expected goes to a log."""
    if isinstance(error, RunError | BadInput | OSError):
        return plain(str(error))
    message = f"an unexpected {type(error).__name__}: {one_line(str(error), 300)}"
    log = cache_folder() / "errors.log"
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch(mode=0o600)
        with log.open("a", errors="replace") as file:
            print(f"{datetime.now(UTC)} loopscore {__version__}", file=file)
            traceback.print_exception(error, file=file)
    except OSError as failure:
        return f"{message} (its traceback could not be logged: {failure})"
    return f"{message} (the traceback is in {log})"


def guarded(action: Callable[[], int | None], tell: Callable[[str], None]) -> int:
    """Run a command or a step of the Action, and return its exit code."""
    try:
        return action() or DONE
    except (KeyboardInterrupt, Interrupted):
        return INTERRUPTED
    except BadInput as error:
        tell(explained(error))
        return BAD_INPUT
    except Exception as error:
        tell(f"loopscore: {explained(error)}")
        return INCOMPLETE
