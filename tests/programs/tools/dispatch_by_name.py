plan = [
    ("search", {"query": "tides", "limit": 2}),
    ("get_weather", {"city": "Lima"}),
    ("list_employees", {"department": "sales"}),
]
results = {name: call_tool(name, args) for name, args in plan}
for name, result in results.items():
    print(name, "->", len(result))
results
