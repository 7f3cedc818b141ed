import asyncio


async def main():
    cities = ["Oslo", "Lima", "Kyoto"]
    weather = asyncio.gather(*(asyncio.to_thread(get_weather, city=city) for city in cities))
    loop = asyncio.get_running_loop()
    staff = loop.run_in_executor(None, list_employees)
    print(await fetch_user(id=0), await weather, len(await staff))


asyncio.run(main())
