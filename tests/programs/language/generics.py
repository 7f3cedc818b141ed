from typing import Generic, NamedTuple, Protocol, TypedDict, TypeVar, runtime_checkable

T = TypeVar("T")


@runtime_checkable
class Sized(Protocol):
    def __len__(self) -> int: ...


class Reading(NamedTuple):
    city: "str"
    celsius: float


class Options(TypedDict, total=False):
    city: str


class Stack(Generic[T]):
    def __init__(self, *items: T) -> None:
        self.items = list(items)

    def __len__(self) -> int:
        return len(self.items)


stack = Stack[Reading](Reading(**get_weather(Options(city="Kyoto"))))
print(stack.items, isinstance(stack, Sized))
