"""A sample of CPython's own tests, from Debian's libpython3.11-testsuite, run inside."""

import re

import pytest

RUNNER = """
    import importlib, io, unittest
    from test import support
    support.use_resources, support.verbose = [], 0
    support.has_subprocess_support = support.has_fork_support = False
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(module))
    result = unittest.TextTestRunner(io.StringIO()).run(suite)
    faults = result.failures + result.errors  # One test may have several, from its clean-up.
    failed = len({test.id() for test, _ in faults})
    [result.testsRun - len(result.skipped) - failed, failed, [text for _, text in faults]]
"""

MODULES = """
    abc asyncgen atexit base64 bisect builtin calendar class codecs collections configparser
    contextlib contextlib_async copy coroutines csv dataclasses descr dict difflib enum
    except_star exception_group exceptions fileio fractions functools generators glob grammar
    gzip hashlib heapq hmac inspect json linecache math memoryio mmap patma pathlib pickle print
    random re sched shutil signal strptime struct tempfile textwrap thread threading_local
    traceback typing unicode urlparse uuid warnings zlib zoneinfo
    asyncio.test_futures asyncio.test_locks asyncio.test_queues asyncio.test_runners
    asyncio.test_threads asyncio.test_timeouts asyncio.test_waitfor
"""

# The only failures allowed: a pattern for the traceback, and the difference that it shows.
DIFFERENCES = {
    "mmap": r"(\(|klass, )-1|context_manager_exception|prot=prot",  # shared anonymous; executable
    "pathlib": r"socket\.socket\(",  # no sockets
    "pickle": r"Read-only file system",  # tidies up in the standard library's folder
    "print": r"test_stream_redirection_hint",  # `print >> f` gets no Python 2 hint
    "re": r"no process can be started",
    "shutil": r"assertEqual\(rv|gid not found: 0",  # nothing is executable; there is no root
    "signal": r"socket\.socket\(",
    "tempfile": r"Too many open files",  # wants 100 at once
}


@pytest.mark.parametrize("name", MODULES.split())
def test_cpython(start_box, name, record_property, monkeypatch):
    # pickle's are the longest, with 3 s of CPU time. A busy machine stretches that past 30 s.
    monkeypatch.setattr("harness.PATIENCE", 280)
    box = start_box("--timeout-ms", "280000")
    result = box.run(RUNNER, inputs={"module": f"test.test_{name}"})
    assert result["status"] == "completed", result
    passed, failed, faults = result["value"]
    record_property("passed", passed)
    record_property("failed", failed)
    known = DIFFERENCES.get(name)
    unexpected = [text for text in faults if not (known and re.search(known, text))]
    assert not unexpected, unexpected[0]
    assert passed > 0
