import asyncio


async def main():
    results = await asyncio.gather(*[fetch_user(id=i) for i in (1, 99, 3)], return_exceptions=True)
    for result in results:
        print(f"failed: {result}" if isinstance(result, Exception) else result["name"])


if __name__ == "__main__":
    asyncio.run(main())
