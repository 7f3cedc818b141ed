import copy
import pickle
import shelve
from collections import namedtuple
from dataclasses import dataclass

Point = namedtuple("Point", "x y")


@dataclass
class Route:
    stops: list
    log: object = print


def length(route):
    return len(route.stops)


route = Route([Point(0, 1), Point(2, 3)])
again, function = pickle.loads(pickle.dumps((route, length)))
again.log(again.stops, function(again), copy.deepcopy(route) == route)
with shelve.open("cache") as shelf:
    shelf["route"] = route
with shelve.open("cache") as shelf:
    print(shelf["route"].stops)
