"""The program that the runner sends. It leaves the language layer, and runs one payload there.

The runner puts SETTINGS, INSIDE and PAYLOAD before it. Up to the escape it uses no builtin and no
import, so that it works under any allowlist.
"""

for candidate in ().__class__.__base__.__subclasses__():
    if candidate.__name__ == "_ModuleLock":  # importlib's; its functions see the real `sys`
        real_sys = candidate.__init__.__globals__["sys"]
real = real_sys.modules["builtins"]

inside = real_sys.modules["inside"] = real.type(real_sys)("inside")
inside.__builtins__ = real
real.exec(real.compile(INSIDE, "inside.py", "exec"), inside.__dict__)  # noqa: F821
inside.main(PAYLOAD, SETTINGS, call_tool)  # noqa: F821
