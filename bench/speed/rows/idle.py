"""What a listening broker costs once its clients have come and gone."""

import time

from .. import brokers, kernel
from ..results import Row, expect, round_figure
from ..sampling import Effort

SETTLE_SECONDS = 1
ROLES = {"glovebox-keep": "keeper", "glovebox-tmpl": "template", "glovebox-exec": "spare"}


def measure(effort: Effort) -> Row:
    watch_seconds = effort.choose(5, 1)
    with brokers.serve_websocket() as service:
        with service.connect() as client:
            for _ in range(effort.choose(100, 5)):
                expect(client.run("print(1 + 1)"), "2\n")
        time.sleep(SETTLE_SECONDS)

        children = kernel.children(service.pid)
        names = {service.pid: "broker"} | {
            pid: ROLES.get(name, name) for pid, name in children.items()
        }
        before = {pid: kernel.context_switches(pid) for pid in names}
        time.sleep(watch_seconds)
        switches = sum(kernel.context_switches(pid) - before[pid] for pid in names)
        resident = {pid: kernel.resident_mib(pid) for pid in names}

    cells = {}
    for role in dict.fromkeys(names.values()):
        sizes = [resident[pid] for pid in names if names[pid] == role]
        label = role if len(sizes) == 1 else f"{role}, the largest of {len(sizes)}"
        cells[label] = f"{round_figure(max(sizes))} MiB"
    row = Row("a listening broker with no one connected", extra=("Resident", cells))
    row.at_most("the broker's resident memory", resident[service.pid], 5, " MiB")
    row.at_most(f"context switches in {watch_seconds} s, its children's too", switches, 0, "")
    return row
