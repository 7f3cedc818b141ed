import io
from pathlib import Path

import pandas as pd

axes = pd.read_csv("sales.csv").groupby("region").units.sum().plot.barh(title="Units")
Path("out").mkdir()
axes.figure.savefig(Path("out") / "units.png")
for kind in ("svg", "pdf"):
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format=kind)
    print(buffer.getvalue()[:5])
