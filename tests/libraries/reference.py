"""Makes the notebook's data in the working folder, and runs its cells with no sandbox.

The cells come as JSON on standard input, and what each gave goes to standard output.
"""

import ast
import contextlib
import io
import json
import os
import sys

import numpy as np
import pandas as pd

COUNT = 200_000
chance = np.random.default_rng(1)
products, regions = ["tea", "cake", "café"], ["north", "south", "west"]
orders = pd.DataFrame(
    {
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(chance.integers(0, 365, COUNT), "D"),
        "customer": chance.integers(0, 500, COUNT),
        "product": chance.choice(products, COUNT),
        "units": chance.integers(1, 9, COUNT).astype(float),
    }
)
orders.loc[1::97, "units"] = orders.loc[2::101, "day"] = None
orders.to_csv("orders.csv", index=False)
ages, homes = chance.integers(18, 80, 500), chance.choice(regions, 500)
pd.DataFrame({"customer": range(500), "age": ages, "region": homes}).to_parquet("customers.parquet")
with pd.ExcelWriter("shop.xlsx") as writer:
    for name, columns in {
        "products": {"product": products, "price": [2.5, 4.25, 3]},
        "targets": {"region": regions, "target": [9e5, None, 8e5]},
    }.items():
        pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
os.mkdir("out")

variables, results = {"display": print}, []
for cell in json.load(sys.stdin):
    tree = ast.parse(cell)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    value = error = None
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        try:
            exec(compile(tree, "cell", "exec"), variables)
            value = last and eval(compile(ast.Expression(last), "cell", "eval"), variables)
        except Exception as raised:
            error = [type(raised).__name__, str(raised)]
    try:
        json.dumps(value)
    except TypeError:
        value = repr(value)
    results.append([stdout.getvalue(), value, error])
json.dump(results, sys.stdout)
