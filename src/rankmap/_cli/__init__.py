"""The command line. `commands` declares it; the other modules load only when a command runs."""

from __future__ import annotations

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack

from cyclopts import CycloptsError, UnusedCliTokensError

from rankmap._cli.commands import app
from rankmap._cli.wording import for_the_shell

_FAILED, _MISUSED, _INTERRUPTED, _CUT_OFF = 1, 2, 130, 141
_EXPECTED = (ValueError, OSError, MemoryError, ImportError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(arguments)
    except CycloptsError as error:
        error.verbose = False
        command = " ".join(["rankmap", *(error.command_chain or ())])
        cure = " Quote a glob, as in 'scans/*.png'." * isinstance(error, UnusedCliTokensError)
        return _fail(f"{error}{cure} See '{command} --help'.", _MISUSED)
    except KeyboardInterrupt:
        return _fail("interrupted.", _INTERRUPTED)
    except BrokenPipeError:  # As in `rankmap info | head`. Python flushes once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CUT_OFF
    except Exception as error:
        if os.environ.get("RANKMAP_TRACEBACK"):
            raise
        if isinstance(error, _EXPECTED) and str(error):
            return _fail(str(error), _FAILED)
        return _fail(f"unexpected {error!r}. Set RANKMAP_TRACEBACK=1 to see where.", _FAILED)
    return 0


def _run(arguments: Sequence[str] | None) -> None:
    command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("default", category=UserWarning)
        warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
        # A job scheduler's SIGTERM must unwind as Ctrl-C does, to remove unfinished output.
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, earlier)
        if sys.stderr.isatty() and command.__module__.startswith(__name__):  # Not for --help.
            from rankmap._progress import progress

            stack.enter_context(progress())
        command(*bound.args, **bound.kwargs)
    sys.stdout.flush()


def _say(message: str) -> None:
    print(f"rankmap: {for_the_shell(message)}", file=sys.stderr)


def _fail(message: str, status: int) -> int:
    _say(f"error: {message}")
    return status
