from collections import defaultdict
from decimal import Decimal


def all_orders():
    cursor = 0
    while cursor is not None:
        page = list_orders(cursor=cursor)
        yield from page["orders"]
        cursor = page["next"]


totals = defaultdict(Decimal)
for order in all_orders():
    if order["region"] in regions:
        totals[order["region"]] += Decimal(order["total"])
print(dict(totals))
{region: str(total) for region, total in totals.items()}
