"""What is done once, in the template: the environment, the packages and the preloads."""

import _thread
import builtins
import gc
import posix
import sys

from . import Settings, codec, failure, files, hooks, language, processes, source, streams, wakeup

_PREFIXES = dict.fromkeys(("/usr", sys.base_prefix))
_ENVIRONMENT = {
    "HOME": files.HOME,
    "MPLBACKEND": "agg",
    # conda's interpreter would look only in its own folder.
    "PYTHONTZPATH": ":".join(f"{top}/share/zoneinfo" for top in _PREFIXES),
    # A template with threads can't be cloned, and a run's threads are for its program.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
}

_COMMON_MODULES = """
    asyncio base64 bisect collections concurrent.futures.thread contextlib copy csv dataclasses
    datetime decimal enum fractions functools hashlib heapq io itertools json keyword logging math
    operator pathlib pprint random re statistics string textwrap threading time traceback typing
    unicodedata _strptime _glovebox.eventloop _glovebox.session
"""
# `describe` must fit in one small message, whatever the folders hold.
_MAX_PACKAGE_LIST_BYTES = 16384


def adapt_interpreter(venvs: list[str]) -> None:
    """Make this interpreter look like `python3 program.py`, in its venv if it has one."""
    for venv in venvs:
        sys.prefix = sys.exec_prefix = venv
        sys.executable = venv + "/bin/python"
    # Python set the first on finding no locale. The loader has read the others.
    for name in ("LC_CTYPE", "LD_LIBRARY_PATH", "LD_ORIGIN_PATH"):
        posix.unsetenv(name)
        posix.environ.pop(name.encode(), None)
    for name, value in _ENVIRONMENT.items():
        posix.putenv(name, value)
        posix.environ[name.encode()] = value.encode()  # `os.environ` is a view of this.
    sys.argv, sys.orig_argv = [source.FILENAME], [sys.executable, source.FILENAME]
    vars(builtins).update(exit=sys.exit, quit=sys.exit, help=_help)  # `site` would add these.
    streams.capture()
    processes.refuse_all()
    files.adapt_mkdir()
    sys.meta_path.insert(0, hooks.Finder)
    hooks.after_import("asyncio.selector_events", wakeup.adapt_asyncio)
    failure.replace_hooks()


def _help(*subject: object) -> None:
    import pydoc

    pydoc.help(*subject)


def add_packages(folders: list[str]) -> None:
    for folder in folders:
        import site

        site.addsitedir(folder)


def make_rules(settings: Settings) -> language.Rules:
    return language.Rules(
        allowed=settings["allow"],
        packages=_list_packages(settings["packages"], settings["editable"]),
        unrestricted=bool(settings["unrestricted"]),
    )


def _list_packages(folders: list[str], editable: list[str]) -> list[str]:
    """Return the public top-level names that the folders make importable."""
    found = {name for name in editable if name[0] != "_"}
    for folder in folders:
        for entry in posix.scandir(folder):
            is_module = entry.name.endswith((".py", ".so"))
            name = entry.name.partition(".")[0] if is_module else entry.name
            if name.isidentifier() and name[0] != "_" and (is_module or entry.is_dir()):
                found.add(name)
    return first_that_fit(sorted(found), _MAX_PACKAGE_LIST_BYTES)


def first_that_fit(texts: list[str], room: int) -> list[str]:
    """`room` is in bytes of JSON."""
    return [text for text in texts if (room := room - len(codec.encode_text(text)) - 1) >= 0]


def preload_common() -> None:
    for name in _COMMON_MODULES.split():
        __import__(name)
    gc.collect()


def preload(modules: list[str]) -> None:
    from . import seeds

    seeds.start_recording()
    for name in modules:
        try:
            __import__(name)
        except BaseException as error:
            raise RuntimeError(f"--preload {name}: {type(error).__name__}: {error}") from None
    seeds.finish_recording()
    if _thread._count():
        _await_threads()


def _await_threads() -> None:
    """Give a thread that was told to stop, like matplotlib's font timer, the time to do so."""
    import threading

    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(1)
