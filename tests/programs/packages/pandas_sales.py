import os

import pandas as pd

sales = pd.read_csv("sales.csv", parse_dates=["date"]).fillna({"units": 0})
sales["revenue"] = sales.units * sales.price
table = sales.pivot_table(
    index="region", columns=sales.date.dt.month, values="revenue", aggfunc="sum"
)
print(table)
print(sales.query("revenue > @threshold and region in @regions").describe())
os.makedirs("out", exist_ok=True)
table.to_csv("out/by_month.csv")
sales.groupby("product").revenue.sum().round(2).to_dict()
