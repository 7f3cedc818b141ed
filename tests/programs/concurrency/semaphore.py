import asyncio

gate = asyncio.Semaphore(3)


async def polite(text):
    async with gate:
        return await call_tool_async("translate", {"text": text, "to": "fr"})


tasks = [asyncio.create_task(polite(f"line {n}")) for n in range(12)]
lines = [await task for task in asyncio.as_completed(tasks)]
print(sorted(lines))
