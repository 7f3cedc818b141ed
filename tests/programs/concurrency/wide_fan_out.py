import asyncio


async def cheapest(items):
    quotes = await asyncio.gather(*(get_quote(item=item) for item in items))
    return min(zip(quotes, items, strict=True))


print(asyncio.run(cheapest([f"part-{n}" for n in range(500)])))
print(asyncio.run(cheapest(["bolt", "nut"])))
