"""asyncio, threads and signals."""

from engine.support import ECHO


def test_another_thread_wakes_a_sleeping_loop(box):
    code = """
        import asyncio, threading
        event = asyncio.Event()
        wake = asyncio.get_running_loop().call_soon_threadsafe
        threading.Timer(0.05, wake, [event.set]).start()
        await event.wait()
    """
    assert box.value(code) is True


def test_a_signal_wakes_a_sleeping_loop(box):
    code = """
        import asyncio, signal
        event = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGALRM, event.set)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        await event.wait()
    """
    assert box.value(code) is True


def test_loops_give_their_descriptors_back(box):
    code = "import asyncio\nsum(asyncio.run(aecho(n=1))['n'] for _ in range(100))"
    assert box.value(code, tools=ECHO) == 100


def test_asyncio_run_and_top_level_await_mix(box):
    code = "import asyncio\n[await aecho(n=1), asyncio.run(aecho(n=2)), await aecho(n=3)]"
    assert box.value(code, tools=ECHO) == [{"n": 1}, {"n": 2}, {"n": 3}]


def test_the_default_number_of_threads_can_all_work(box):
    code = """
        import threading
        together = threading.Barrier(33)
        def work():
            block = bytearray(200_000)
            together.wait()
        for _ in range(32):
            threading.Thread(target=work).start()
        together.wait() >= 0
    """
    assert box.value(code) is True


def test_a_thread_past_the_limit_is_an_exception_that_names_the_flag(start_box):
    code = """
        import threading
        for n in range(10):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            print(n)
    """
    result = start_box("--max-threads", "3").run(code)
    assert (result["stdout"], result["error"]["type"]) == ("0\n1\n2\n", "RuntimeError")
    assert "--max-threads" in result["error"]["message"]


def test_tools_need_no_thread(start_box):
    code = "import asyncio\n[echo(n=1), *await asyncio.gather(aecho(n=2), aecho(n=3))]"
    values = start_box("--max-threads", "0").value(code, tools=ECHO)
    assert values == [{"n": 1}, {"n": 2}, {"n": 3}]


def test_lines_from_many_threads_stay_whole(box):
    code = """
        import sys, threading
        sys.setswitchinterval(1e-5)
        def work(name):
            for n in range(300):
                print(name, n, "é")
        for name in "abcdefgh":
            threading.Thread(target=work, args=name).start()
    """
    lines = box.run(code)["stdout"].splitlines()
    assert sorted(lines) == sorted(f"{name} {n} é" for name in "abcdefgh" for n in range(300))


def test_a_daemon_thread_that_keeps_printing_does_not_spoil_the_result(box):
    code = """
        import threading, time
        def chatter():
            while True:
                print("still here")
        threading.Thread(target=chatter, daemon=True).start()
        time.sleep(0.02)
        "done"
    """
    assert box.value(code) == "done"


def test_signal_handlers_and_finalisers_may_print_at_any_moment(box):
    code = """
        import gc, signal
        class Noisy:
            def __del__(self):
                print("del")
        signal.signal(signal.SIGALRM, lambda *_: print("tick"))
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        gc.set_threshold(3)
        for n in range(500):
            cycle = Noisy()
            cycle.me = cycle
            assert len(echo(text="x" * (400_000 if n % 100 == 0 else 1))) == 1
            print("main")
        del cycle
        gc.collect()
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    result = box.run(code, tools=ECHO)
    assert result["status"] == "completed", result
    lines = result["stdout"].splitlines()
    assert (lines.count("main"), lines.count("del"), "tick" in lines) == (500, 500, True)


def test_a_signal_handler_may_raise_at_any_moment(start_box):
    code = """
        import signal, threading
        def interrupt(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, interrupt)
        def work(n):
            while True:
                print("line")
                assert echo(n=n, text="x" * (n % 201 == 0) * 400_000)["n"] == n
        for n in range(3000):
            try:
                signal.setitimer(signal.ITIMER_REAL, (n % 100 + 1) * 2e-6)
                work(n)
            except TimeoutError:
                pass
        answers = []
        other = threading.Thread(target=lambda: answers.append(echo(last=True)))
        other.start()
        other.join()
        answers[0]
    """
    result = start_box("--max-tool-calls", "1000000").run(code, tools=ECHO)
    assert result.get("value") == {"last": True}, result.get("error")
    assert set(result["stdout"].splitlines()) == {"line"}


def test_a_signal_handler_may_call_a_tool_while_another_call_waits(box):
    code = """
        import signal
        signal.signal(signal.SIGALRM, lambda *_: print(echo()))
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        print(echo())
    """
    box.start(code, tools=ECHO)
    first, second = box.next_call(), box.next_call()
    box.answer(first, result="first")
    box.answer(second, result="second")
    assert box.outcome()["stdout"] == "second\nfirst\n"
