import graphlib
import heapq
from itertools import pairwise

roads = {"a": {"b": 4, "c": 1}, "b": {"d": 1}, "c": {"b": 2, "d": 6}, "d": {}}


def route(start, goal):
    frontier, seen = [(0, [start])], set()
    while frontier:
        cost, path = heapq.heappop(frontier)
        if (here := path[-1]) == goal:
            return cost, path
        if here not in seen:
            seen.add(here)
            for there, step in roads[here].items():
                heapq.heappush(frontier, (cost + step, [*path, there]))


cost, path = route("a", "d")
print(cost, list(pairwise(path)), list(graphlib.TopologicalSorter(roads).static_order()))
