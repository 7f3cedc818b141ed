import abc
import math
from functools import cached_property, total_ordering


@total_ordering
class Shape(abc.ABC):
    registry = {}  # noqa: RUF012
    report = print

    def __init_subclass__(cls):
        Shape.registry[cls.__name__.lower()] = cls

    @property
    @abc.abstractmethod
    def area(self): ...

    def __lt__(self, other):
        return self.area < other.area


class Circle(Shape):
    def __init__(self, radius):
        super().__init__()
        self.radius = radius

    @cached_property
    def area(self):
        return math.pi * self.radius**2


class Unit(Shape):
    area = 1


largest = max(Shape.registry["circle"](2), Unit())
largest.report(type(largest), round(largest.area, 3))
try:
    Shape()
except TypeError as error:
    print(error)
