"""What lasts from one step of a session to the next, and what each step returns."""

import re

import pytest
from engine.support import ECHO, encode


def test_state_lasts_also_after_an_exception(session):
    code = """
        import sqlite3, threading, queue
        def double(n):
            return 2 * n
        db = sqlite3.connect("data.db")
        db.execute("create table t as select 21 as n")
        asked, told = queue.Queue(), queue.Queue()
        threading.Thread(target=lambda: told.put(double(asked.get()))).start()
        print("first")
        1 / 0
    """
    assert session.error(code)["type"] == "ZeroDivisionError"
    result = session.run("asked.put(db.execute('select n from t').fetchone()[0])\ntold.get()")
    assert (result["value"], result["stdout"]) == (42, "")
    assert "value" not in session.run("x = 1")


@pytest.mark.parametrize(
    "code", ["exit()", "exit(3)", "import asyncio\nawait asyncio.sleep(0)\nexit()"]
)
def test_exit_ends_only_the_step(session, code):
    session.run("import atexit\natexit.register(print, 'bye')\nx = 1")
    assert session.run(code)["stdout"] == ""
    assert session.value("import asyncio\nawait asyncio.sleep(0, x)") == 1


def test_a_step_never_gives_the_value_of_an_earlier_one(session):
    code = """
        import asyncio
        async def leave():
            exit(3)
        async def main():
            task = asyncio.create_task(leave())
            try:
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                return "stale"
        await main()
    """
    assert session.error(code)["type"] == "SystemExit"
    assert session.value("1 + 1") == 2


@pytest.mark.parametrize("flags", [(), ("--template-runs", "1")])
def test_a_traceback_quotes_earlier_steps(start_session, flags):
    session = start_session(*flags)
    session.run("\ndef f():\n    return {}['missing']")
    session.run("def g():\n    return f()")
    traceback = session.error("g()")["traceback"]
    places = re.findall(r'File "(.*)", line (\d+).*\n *(.*)', traceback)
    assert places == [
        ("<step 3>", "1", "g()"),
        ("<step 2>", "2", "return f()"),
        ("<step 1>", "3", "return {}['missing']"),
    ]


def test_a_future_import_lasts(session):
    session.run("from __future__ import annotations")
    assert session.value("def f(x: Unknown): pass\nf.__annotations__") == {"x": "Unknown"}


def test_each_step_returns_its_new_and_changed_files(session):
    first = session.run("open('out/a', 'w').write('0'); open('out/b', 'w').write('b')")
    assert first["files"] == {"a": encode(b"0"), "b": encode(b"b")}
    assert "files" not in session.run("open('out/a').read()")
    for n in range(50):  # Many of these fall within one tick of the file's clock.
        result = session.run(f"open('out/a', 'w').write('{n % 10}')")
        assert result["files"] == {"a": encode(b"%d" % (n % 10))}
    assert session.run("import os\nos.rename('out/b', 'out/c')")["files"] == {"c": encode(b"b")}


def test_a_file_that_stays_open_is_flushed_at_each_step(session):
    assert session.run("log = open('out/log', 'w')\nlog.write('a')")["files"] == {"log": "YQ=="}
    assert "files" not in session.run("pass")
    assert session.run("log.write('b')")["files"] == {"log": encode(b"ab")}


def test_out_comes_back_after_a_step_removed_it(session):
    session.run("import os\nos.rmdir('out')")
    assert session.run("open('out/a', 'w').close()")["files"] == {"a": ""}


def test_a_result_too_large_spoils_no_later_step(session):
    assert session.error("open('out/big', 'wb').write(bytes(2**21))")["type"] == "ResultTooLarge"
    assert session.error("open('out/a', 'w').close()\n'x' * 2**21")["type"] == "ResultTooLarge"
    assert session.run("pass")["files"] == {"a": ""}


def test_inputs_tools_and_files_may_come_with_any_step(session):
    assert session.error("import helper", inputs={"a": 1})["type"] == "ModuleNotFoundError"
    files = {"helper.py": encode(b"N = 3"), "data": encode(b"old")}
    code = "import helper\necho(n=[a, b, helper.N, open('data').read()])['n']"
    assert session.value(code, inputs={"b": 2}, tools=ECHO, files=files) == [1, 2, 3, "old"]
    changed = {"inputs": {"a": 5}, "files": {"data": encode(b"new")}}
    assert session.value(code, **changed) == [5, 2, 3, "new"]
    assert "unknown tool" in session.error("echo()", tools=[])["message"]


def test_a_tool_that_is_listed_again_leaves_the_programs_variable_alone(session):
    session.run("echo = echo(n=1)", tools=ECHO)
    assert session.value("echo", tools=[*ECHO, "other"]) == {"n": 1}
    session.run("del echo", tools=ECHO)
    assert session.value("echo(n=2)", tools=ECHO) == {"n": 2}


@pytest.mark.parametrize("bad", [{"files": {"data": "", "x": "!"}}, {"inputs": {"a": 2, "b c": 1}}])
def test_a_refused_step_changes_nothing(session, bad):
    session.run("pass", inputs={"a": 1}, files={"data": encode(b"kept")})
    assert session.error("a = 3", **bad)["type"] == "InvalidRequest"
    assert session.value("[a, open('data').read()]") == [1, "kept"]


def test_tasks_and_their_loop_last(session):
    code = """
        import asyncio
        jobs = asyncio.Queue()
        async def work():
            return await aecho(n=await jobs.get())
        task = asyncio.create_task(work())
        await asyncio.sleep(0)
    """
    session.run(code, tools=ECHO)
    assert session.value("jobs.put_nowait(7)\nasyncio.run(aecho(n=1))") == {"n": 1}
    assert session.value("[await task, asyncio.run(aecho(n=2))]") == [{"n": 7}, {"n": 2}]
    session.run("asyncio.get_event_loop().close()")
    assert session.value("await aecho(n=3)") == {"n": 3}


def test_a_call_that_outlasts_its_step_fails_and_none_is_sent_later(session):
    code = """
        import asyncio
        tasks = [asyncio.create_task(aecho(n=n)) for n in range(100)]
        await asyncio.sleep(0)
    """
    assert "result" in session.finish(session.start(code, tools=ECHO))
    result = session.run(
        "list({e.message for e in await asyncio.gather(*tasks, return_exceptions=1)})"
    )
    assert result["value"] == ["cancelled: the step has ended"]
    assert result["usage"]["tool_calls"] == 0


def test_busy_threads_send_nothing_between_steps_and_lose_no_output(session):
    code = """
        import sys, threading, time
        sys.setswitchinterval(1e-5)
        done, printed, answered = False, 0, threading.Event()
        def chatter():
            global printed
            while not done:
                print(printed)
                printed += 1
                time.sleep(0)  # Or a slow step could fill the output cap.
        def caller():
            while not done:
                try:
                    assert echo(n=1) == {"n": 1}
                    answered.set()
                except ToolError as error:
                    assert error.code == -32009
        threads = [threading.Thread(target=each) for each in (chatter, caller, caller)]
        for thread in threads:
            thread.start()
    """
    results = [session.run(code, tools=ECHO), *(session.run("pass") for _ in range(60))]
    end = (
        "answered.clear(); answered.wait(); done = True\n[each.join() for each in threads]\nprinted"
    )
    results.append(session.run(end))
    assert {(each["stderr"], each["dropped"]["stdout"]) for each in results} == {("", 0)}
    lines = "".join(each["stdout"] for each in results).split()
    assert lines == [str(n) for n in range(results[-1]["value"])]


def test_a_signal_handler_that_raises_between_steps_breaks_nothing(session):
    code = """
        import signal
        def ring(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
    """
    session.run(code)
    for n in range(300):
        session.run(f"signal.setitimer(signal.ITIMER_REAL, {n + 1}e-6)")
    session.run("signal.setitimer(signal.ITIMER_REAL, 0)")
    assert session.error("signal.raise_signal(signal.SIGALRM)")["type"] == "TimeoutError"
