print("asking")
await translate(text="good morning", to="no")
