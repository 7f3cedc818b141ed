import asyncio
from contextlib import asynccontextmanager


@asynccontextmanager
async def section(title):
    print("begin", title)
    yield
    print("end", title)


async def users():
    for number in range(100):
        try:
            yield await fetch_user(id=number)
        except ToolError:
            return


async def main():
    async with section("users"):
        print([each["name"] async for each in users()])


loop = asyncio.new_event_loop()
loop.run_until_complete(main())
loop.close()
