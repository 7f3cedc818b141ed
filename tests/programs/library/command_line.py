import argparse
import difflib
import pprint
import shlex

parser = argparse.ArgumentParser(prog="find")
parser.add_argument("--name", default="Bjorn")
parser.add_argument("--top", type=int, default=1)
names = [person["name"] for person in list_employees()]
for options in (parser.parse_args(), parser.parse_args(shlex.split("--name 'Hannah' --top 2"))):
    pprint.pp(
        {
            "options": vars(options),
            "matches": difflib.get_close_matches(options.name, names, options.top),
        },
        width=40,
    )
parser.print_help()
