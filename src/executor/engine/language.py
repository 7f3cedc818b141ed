"""The allowlists of builtins and imports: a guard rail with helpful errors, and no boundary."""

import builtins
import sys

from . import awaiting, notebook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NETWORK = "there is no network; call a tool to reach anything outside"
_PROCESS = "no process can be started; do the work in Python, or call a tool"
_NATIVE = "native code is not for programs; use struct, array or memoryview for binary data"
_TERMINAL = "there is no terminal, screen or person; print results, or write files into out/"
_INSTALL = "nothing can be installed; use the standard library and the packages provided"
_DYNAMIC = "write the code itself; ast.literal_eval and json.loads parse data"
_PRIVATE = "it is internal to Python; import the public module"

# A program may import the standard library, less its private modules and these.
_BLOCKED_IMPORTS = {
    name: advice
    for advice, names in (
        (_NETWORK, "socket socketserver ssl ftplib imaplib nntplib poplib smtpd smtplib telnetlib"),
        (_NETWORK, "asynchat asyncore nis syslog urllib.request http.client http.server xmlrpc"),
        (_PROCESS, "subprocess pipes pty"),
        (_NATIVE, "ctypes"),
        (_TERMINAL, "antigravity curses idlelib pdb readline tkinter turtle turtledemo webbrowser"),
        (_INSTALL, "ensurepip venv"),
        (_DYNAMIC, "code codeop runpy"),
    )
    for name in names.split()
}
_PUBLIC_DESPITE_NAME = ("__future__", "_thread")

# A program may use every exception class, and these.
_ALLOWED_BUILTINS = """
    Ellipsis False None NotImplemented True __build_class__ __debug__ __import__
    abs aiter all anext any ascii bin bool bytearray bytes callable chr classmethod complex delattr
    dict dir divmod enumerate exit filter float format frozenset getattr globals hasattr hash hex id
    int isinstance issubclass iter len list locals map max memoryview min next object oct open ord
    pow print property quit range repr reversed round set setattr slice sorted staticmethod str sum
    super tuple type vars zip display
"""
_BLOCKED_BUILTINS = {
    "breakpoint": _TERMINAL,
    "compile": _DYNAMIC,
    "eval": _DYNAMIC,
    "exec": _DYNAMIC,
    "help": "print the object's __doc__",
    "input": "this run was given no stdin; data comes from global variables, files and tools",
}
LISTED_NAMES = (*_BLOCKED_IMPORTS, *_BLOCKED_BUILTINS, *_ALLOWED_BUILTINS.split())


class _Shared(type(sys)):  # type: ignore[misc]
    """The real `builtins` module, passing on changes such as `mock.patch("builtins.open")`."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        vars(enforced.builtins)[name] = value

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        vars(enforced.builtins).pop(name, None)


class Rules:
    """The allowlists as the operator's flags leave them."""

    def __init__(self, allowed: list[str], packages: list[str], unrestricted: bool) -> None:
        self.unrestricted = unrestricted
        self.packages = packages
        self._allowed = set(allowed)
        self.blocked_imports = [name for name in _BLOCKED_IMPORTS if self._import_advice(name)]
        self.blocked_builtins = [
            name for name in _BLOCKED_BUILTINS if not (unrestricted or name in allowed)
        ]
        self.builtins = builtins

    def allowed_imports(self) -> list[str]:
        names = {*sys.stdlib_module_names, *self.packages}
        return sorted(name for name in names if not self._import_advice(name))

    def allowed_builtins(self) -> list[str]:
        listed = {*_ALLOWED_BUILTINS.split(), *self._allowed}
        added = dict.fromkeys(("display", "exit", "help", "quit"))
        return sorted(
            name
            for name, value in (added | vars(builtins)).items()
            if self.unrestricted
            or name in listed
            or (isinstance(value, type) and issubclass(value, BaseException))
        )

    def enforce(self) -> None:
        """Give the program a `builtins` module of its own. Other modules keep the real one."""
        global enforced
        enforced = self
        if not self.unrestricted:
            self.builtins = type(sys)("builtins")
            names = vars(self.builtins)
            names.update({name: getattr(builtins, name) for name in self.allowed_builtins()})
            names.update(awaiting.BUILTINS, __import__=self._import)
            builtins.__class__ = _Shared

    def allow_input(self) -> None:
        """With a standard input, `input` has something to read."""
        if "input" in self.blocked_builtins:
            self.blocked_builtins.remove("input")
            vars(self.builtins)["input"] = input

    def explain(self, error: BaseException) -> str | None:
        """Say what to do about an error that these rules, or the lack of a package, caused."""
        if type(error) is NameError and error.name in self.blocked_builtins:
            return f"{error.name}() is blocked in this sandbox: {_BLOCKED_BUILTINS[error.name]}."
        if type(error) is ModuleNotFoundError:
            packages = ", ".join(self.packages) or "none"
            return (
                f"Nothing can be installed here. Packages besides the standard library: {packages}."
            )
        return None

    def _import_advice(self, name: str) -> str | None:
        """Return None if the module may be imported."""
        top = name.partition(".")[0]
        if self.unrestricted or name in self._allowed or top in self._allowed:
            return None
        if top[:1] == "_" and top in sys.stdlib_module_names and top not in _PUBLIC_DESPITE_NAME:
            return _PRIVATE
        return _BLOCKED_IMPORTS.get(name) or _BLOCKED_IMPORTS.get(top)

    def _import(
        self,
        name: str,
        globals: "Any" = None,
        locals: "Any" = None,
        fromlist: "Any" = (),
        level: int = 0,
    ) -> "Any":
        # C code imports through its caller's builtins, as strptime does for `_strptime`.
        # It passes the globals twice and an empty list, which no import statement does.
        is_from_c = fromlist == [] and globals is not None and globals is locals
        if level == 0 and not is_from_c:
            for module in (name, *(f"{name}.{member}" for member in fromlist or ())):
                if advice := self._import_advice(module):
                    message = f"module {module!r} is blocked in this sandbox: {advice}"
                    raise ImportError(message, name=module)
            if name == "builtins":
                return self.builtins
            if name == "IPython.display" and fromlist and "IPython" not in self.packages:
                return notebook.make_ipython_display()
        return __import__(name, globals, locals, fromlist, level)


enforced = Rules(allowed=[], packages=[], unrestricted=False)
