import asyncio


async def main():
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.sleep(60))
            group.create_task(fetch_user(id=-1))
    except* ToolError as failures:
        print([(e.tool, e.code, e.data) for e in failures.exceptions])


asyncio.run(main())
