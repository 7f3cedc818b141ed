class Connection:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        print(PREFIX, self.name)


PREFIX = "closing"
Connection("temporary")
kept = Connection("kept until the end")
print("last line")
