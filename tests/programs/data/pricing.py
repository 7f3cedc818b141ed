"""A module that comes with the request."""

RATES = {"north": 0.25, "south": 0.1}


def with_tax(amount, region):
    return round(amount * (1 + RATES.get(region, 0)), 2)
