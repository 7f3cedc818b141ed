"""pandas over tool results, and a plot that comes back as a PNG. The data is made up.

    pip install pandas matplotlib
    python examples/plot.py revenue.png

The packages must suit the sandbox's Python, which `Sandbox.describe()` names. For Debian's own,
pass `--packages /usr/lib/python3/dist-packages`.
"""

import argparse
import random
import sys
import sysconfig
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

from glovebox import Sandbox
from pydantic import BaseModel

PROGRAM = """\
import matplotlib.pyplot as plt
import pandas as pd

frame = pd.concat(pd.DataFrame(orders(region=r)).assign(region=r) for r in regions)
frame["month"] = pd.to_datetime(frame["day"]).dt.month
revenue = frame.pivot_table(index="month", columns="region", values="euros", aggfunc="sum")
revenue.plot(title="Revenue by month", ylabel="euros", marker="o")
plt.savefig("out/revenue.png")
{region: int(total) for region, total in revenue.sum().items()}
"""


class Order(BaseModel):
    day: date
    euros: int


def orders(region: Literal["north", "south", "west"]) -> list[Order]:
    """A year of a region's orders."""
    dice = random.Random(region)
    first = date(2025, 1, 1)
    return [Order(day=first + timedelta(n), euros=dice.randint(50, 200 + n)) for n in range(365)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Plots tool results with pandas in the sandbox.")
    parser.add_argument("png", type=Path, help="where to save the plot")
    parser.add_argument("--packages", default=sysconfig.get_path("platlib"), metavar="DIR")
    options = parser.parse_args()
    with Sandbox(tools=[orders], packages=[options.packages]) as sandbox:
        result = sandbox.run(PROGRAM, inputs={"regions": ["north", "south", "west"]})
    if not result.ok:
        sys.exit(result.text())
    options.png.write_bytes(result.files["revenue.png"])
    print(result.value)


if __name__ == "__main__":
    main()
