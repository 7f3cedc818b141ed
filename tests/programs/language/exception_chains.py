import contextlib
import traceback


class ConfigError(Exception):
    pass


def load(text):
    try:
        return int(text)
    except ValueError as error:
        raise ConfigError(f"bad port {text!r}") from error


with contextlib.suppress(ConfigError):
    load("x")
try:
    load("http")
except ConfigError as error:
    print(repr(error), repr(error.__cause__))
    print(
        [
            (frame.name, frame.lineno, frame.line)
            for frame in traceback.extract_tb(error.__traceback__)
        ]
    )
