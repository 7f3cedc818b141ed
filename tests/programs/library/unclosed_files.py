import json
import os

os.mkdir("out")
json.dump(list_employees(), open("out/staff.json", "w"))
notes = open("out/notes.txt", "w")


def note(text):
    print(text, file=notes)


note("never closed, and still saved")
print("done")
