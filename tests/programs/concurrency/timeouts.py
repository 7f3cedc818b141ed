import asyncio


async def slow():
    try:
        await asyncio.sleep(60)
    finally:
        print("cleaned up")


try:
    await asyncio.wait_for(slow(), timeout=0.02)
except TimeoutError:
    print("timed out")
async with asyncio.timeout(60):
    print(await fetch_user(id=2))
