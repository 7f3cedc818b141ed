"""Loads a 30 MB CSV into a session once, answers three follow-up questions, and returns a chart.

    pip install pandas matplotlib
    python examples/analyst.py chart.png

The data is made up. In an agent, a model would write each step after reading the last one's result.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from glovebox import Result, Sandbox, Session

CSV_BYTES = 30_000_000
REGIONS = {"north": 5, "south": 3, "east": 2, "west": 1}  # with their shares of the orders
PRICES = {"green tea": 2.5, "carrot cake": 4.25, "flat white": 3.0, "cinnamon bun": 3.5}

LOAD = """\
import pandas as pd
orders = pd.read_csv("orders.csv", parse_dates=["day"])
len(orders)
"""
QUESTIONS = {
    "Which region took the most?": """\
by_region = orders.groupby("region").euros.sum()
best = by_region.idxmax()
[best, by_region[best]]
""",
    "What sold best there?": """\
there = orders[orders.region == best]
there.groupby("product").euros.sum().idxmax()
""",
    "In which month?": """\
monthly = there.groupby(there.day.dt.month).euros.sum()
int(monthly.idxmax())
""",
}
CHART = """\
axes = monthly.plot.bar(title=f"Revenue in the {best}", xlabel="month", ylabel="euros", rot=0)
axes.figure.savefig("out/chart.png", bbox_inches="tight")
"""


def write_orders(path: Path) -> None:
    dice = random.Random(1)
    days = [f"2025-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 29)]
    sales = [f"{name},{n * price}" for name, price in PRICES.items() for n in (1, 2, 3)]
    with path.open("w") as file:
        file.write("day,region,product,euros\n")
        while file.tell() < CSV_BYTES:
            rows = zip(
                dice.choices(days, range(100, 100 + len(days)), k=1000),
                dice.choices(list(REGIONS), list(REGIONS.values()), k=1000),
                dice.choices(sales, k=1000),
                strict=True,
            )
            file.writelines(",".join(row) + "\n" for row in rows)


def step(session: Session, code: str, *files: Path) -> Result:
    result = session.run(code, files=files)
    if not result.ok:
        sys.exit(result.text())
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description="Analyses a large CSV in a session.")
    parser.add_argument("png", type=Path, help="where to save the chart")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox(python=sys.executable) as sandbox,
        sandbox.session() as session,
    ):
        csv = Path(folder, "orders.csv")
        write_orders(csv)
        print(f"{step(session, LOAD, csv).value} orders in {csv.stat().st_size / 1e6:.0f} MB")
        for question, code in QUESTIONS.items():
            print(question, step(session, code).value)
        options.png.write_bytes(step(session, CHART).files["chart.png"])


if __name__ == "__main__":
    main()
