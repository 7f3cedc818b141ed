import asyncio

users = await asyncio.gather(*(fetch_user(id=i) for i in range(10)))
orders = await asyncio.gather(*(fetch_orders(customer=u["name"]) for u in users))
for person, theirs in zip(users, orders, strict=True):
    print(person["name"], len(theirs))
max(len(theirs) for theirs in orders)
