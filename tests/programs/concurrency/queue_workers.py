import asyncio


async def worker(queue, prices):
    while True:
        item = await queue.get()
        prices[item] = await get_quote(item=item)
        queue.task_done()


async def main():
    queue, prices = asyncio.Queue(maxsize=4), {}
    workers = [asyncio.create_task(worker(queue, prices)) for _ in range(3)]
    for item in "abcdefghijk":
        await queue.put(item)
    await queue.join()
    for task in workers:
        task.cancel()
    await asyncio.gather(*workers, return_exceptions=True)
    return dict(sorted(prices.items()))


print(asyncio.run(main()))
