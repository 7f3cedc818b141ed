from functools import lru_cache


@lru_cache(maxsize=None)
def travel_budget(level):
    return get_budget(level=level)["travel"]


print(sum(travel_budget(person["level"]) for person in list_employees()))
print(travel_budget.cache_info())
