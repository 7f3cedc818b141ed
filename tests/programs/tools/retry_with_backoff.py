import functools
import time


def retry(times):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            for attempt in range(times):
                try:
                    return function(*args, **kwargs)
                except ToolError as error:
                    print(f"attempt {attempt}: {error.code} {error.message}")
                    time.sleep(0.001 * 2**attempt)
            raise RuntimeError("gave up")

        return wrapper

    return decorate


lookup = retry(5)(flaky_lookup)
[lookup(key=key) for key in ("a", "b")]
