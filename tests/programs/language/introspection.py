import inspect


def convert(amount: float, rate: float = 1.1, *, digits=2) -> float:
    """Convert an amount."""
    return round(amount * rate, digits)


class Wallet:
    cash = 3


print(inspect.signature(convert), inspect.getdoc(convert), convert.__module__)
print(inspect.getsource(convert), inspect.getsource(Wallet))
print("convert" in globals(), "Wallet" in dir(), __name__, __doc__)
