readings = []
for city in ("Oslo", "Kyoto", "Gondor", "Lima"):
    readings.append(get_weather(city=city)["celsius"])
    print("got", city)
