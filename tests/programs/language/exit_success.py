"""Stops early when there is nothing to do."""

import sys


def main():
    print(__doc__)
    if not search(query="nothing", limit=0):
        return 0
    return 1


try:
    sys.exit(main())
finally:
    print("finally runs")
