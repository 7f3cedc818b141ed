import sqlite3

import pandas as pd

orders = pd.DataFrame(list_orders(limit=120)["orders"]).astype({"total": float})
staff = pd.json_normalize(list_employees())
orders["placed"] = pd.to_datetime(orders.placed).dt.tz_convert("Europe/Oslo")
print(orders.set_index("placed").total.resample("W").sum().rolling(2).mean().round(2).tail(3))
db = sqlite3.connect(":memory:")
orders.merge(staff, left_on="customer", right_on="name")[["department", "total"]].to_sql(
    "joined", db
)
print(
    pd.read_sql("SELECT department, count(*) AS n FROM joined GROUP BY 1", db).to_json(
        orient="records"
    )
)
db.close()
