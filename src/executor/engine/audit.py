"""The audit hook. Starting a process would get the run killed; an exception can be caught."""

import _posixsubprocess
import errno

from . import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_PROCESS_EVENTS = (
    "os.exec os.fork os.forkpty os.posix_spawn os.spawn os.system pty.spawn subprocess.Popen"
)
_PATH_EVENTS = "open os.chdir os.listdir os.mkdir os.rename os.scandir sqlite3.connect"


def _refuse_process(*_: object) -> "NoReturn":
    raise PermissionError(
        errno.EPERM, "no process can be started in this sandbox; use Python, threads or a tool"
    )


_HANDLERS: "dict[str, Callable[[str, Any], None]]" = {
    **dict.fromkeys(_PROCESS_EVENTS.split(), _refuse_process),
    **dict.fromkeys(_PATH_EVENTS.split(), files.provide_out_folder),
}


def hook(event: str, arguments: "tuple[Any, ...]") -> None:
    """python.c installs this."""
    if event in _HANDLERS:
        _HANDLERS[event](event, arguments)


def install() -> None:
    # multiprocessing calls this directly, and it raises no audit event.
    _posixsubprocess.fork_exec = _refuse_process
