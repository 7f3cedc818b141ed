for city in ["Oslo", "Atlantis", "São Paulo"]:
    reply = call_tool({"tool": "get_weather", "args": {"city": city}})
    if "error" in reply:
        print(city, "failed:", reply["error"]["message"])
    else:
        print(city, reply["celsius"] * 9 / 5 + 32, "°F")
print(call_tool({"tool": "send_email", "args": {"to": "ops@example.org", "body": "done"}}))
