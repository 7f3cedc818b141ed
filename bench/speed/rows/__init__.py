"""The rows of the benchmark, by the names that select them."""

from collections.abc import Callable

from ..results import Row
from ..sampling import Effort
from . import calls, cpu, idle, large, rate, relay, scaling, start

ROWS: dict[str, Callable[[Effort], Row]] = {
    "latency": start.measure_latency,
    "imports": rate.measure_imports,
    "pandas": rate.measure_pandas,
    "calls": calls.measure,
    "relay": relay.measure,
    "large": large.measure,
    "cpu": cpu.measure,
    "oneshot": start.measure_one_shot,
    "idle": idle.measure,
    "scaling": scaling.measure,
}
