"""Keys that differ in their hashes, and were chosen to want the same slots."""

import functools
import sys
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice

import pytest
from client.core.calling import in_message, tag, taking
from glovebox import ToolError
from glovebox._replay.migration import as_in_0_1
from glovebox._tools import exact
from glovebox._values import hashing, reading
from glovebox._values.hashing import hash_cheaply, rehearse
from glovebox._values.reading import ArgumentReader, DataReader, Reader, Unfit
from glovebox._values.writing import TaggedWriter

SAME_HASH = 2**61 - 1
SIZE = 8192
ORDINARY = {
    "counted": lambda n: n,
    "negative": lambda n: -n,
    "thousands": lambda n: n * 1000,
    "pages": lambda n: n << 12,
    "snowflakes": lambda n: n << 22,
    "high bits": lambda n: n << 47,
    "packed pairs": lambda n: n // 250 << 64 | n % 250,
    "powers": lambda n: 1 << n % 3000,
    "halves": lambda n: n / 2,
    "tiny": lambda n: n / 2**20,
    "cells": lambda n: divmod(n, 70),
    "days": lambda n: date.min + timedelta(n),
    "mixed": lambda n: str(n) if n % 3 else n,
}


def steered(full, goals):
    """Hashes whose every jump hits a full slot, until their bits are used up at one of `goals`."""

    def extend(code, jumps):
        slot = code % SIZE
        for jump in range(1, jumps + 1):
            slot = (5 * slot + 1 + (code >> 5 * jump)) % SIZE
        if slot not in full:
            return
        if jumps == 12:
            yield from [code] if slot in goals else []
            return
        for bits in range(32 if jumps < 9 else 1):
            yield from extend(code | bits << 13 + 5 * jumps, jumps + 1)

    return (code for start in sorted(full) for code in islice(extend(start, 0), 1))


@functools.cache
def crowding(kind):
    """First keys that fill the path that all keys end on, then keys that must walk along it."""
    path, slot = {}, 1
    while len(path) < 0.45 * SIZE:
        path |= dict.fromkeys(range(slot, min(slot + (10 if kind is set else 1), SIZE)))
        slot = (5 * slot + 1) % SIZE
    starts, slot = set(), 1
    for _ in range(len(path) // (20 if kind is set else 2)):
        starts.add(slot)
        slot = (5 * slot + 1) % SIZE
    walkers = (code for code in steered(path, starts) if code not in path)
    if kind is set:  # Any 64 keys may share a hash.
        walkers = (code + n * SAME_HASH for code in walkers for n in range(32))
    return [*path, *islice(walkers, SIZE // 8)]


def sent_as(kind, keys):
    return tag("set", keys) if kind is set else tag("dict", [[key, 0] for key in keys])


@pytest.mark.parametrize("kind", [set, dict])
@pytest.mark.parametrize("make", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_keys_fit(make, kind):
    assert hash_cheaply([*map(make, range(5400))], kind)


def test_any_number_of_keys_may_be_equal():
    assert hash_cheaply([*range(300)] * 300, set)


@pytest.mark.parametrize("make", ORDINARY.values(), ids=ORDINARY)
def test_the_rehearsal_fills_a_set_as_python_does(make):
    keys = [*map(make, range(3000))] * 2
    table = rehearse(keys, [*map(hash, keys)], set)
    assert [keys[index] for index in table if index >= 0] == [*{*keys}]


def test_the_rehearsal_grows_a_large_set_as_python_does():
    keys = [n * 1000 for n in range(80_000)]
    assert [keys[index] for index in rehearse(keys, keys, set) if index >= 0] == [*{*keys}]


def test_the_rehearsal_grows_a_small_set_when_python_does():
    keys, real, slot_bytes = [], set(), 16
    for key in range(1300):
        keys.append(key)
        real.add(key)
        if key < 400 or key > 1200:
            slots = (sys.getsizeof(real) - sys.getsizeof(set())) // slot_bytes or 8
            assert len(rehearse(keys, keys, set)) == slots


def test_the_rehearsal_reads_a_negative_hash_as_python_does():
    keys = [sign * (n << 56 | 2) for n in range(32) for sign in (1, -1)]
    table = rehearse(keys, [*map(hash, keys)], set)
    assert [keys[index] for index in table if index >= 0] == [*{*keys}]


def test_the_rehearsal_grows_a_dict_when_python_does():
    def changes(sizes):
        return [n for n in range(1, len(sizes)) if sizes[n] != sizes[n - 1]]

    lists = [[*range(count)] for count in range(1, 200)]
    real = [sys.getsizeof({key: 0 for key in keys}) for keys in lists]
    assert changes([len(rehearse(keys, keys, dict)) for keys in lists]) == changes(real) != []


@pytest.mark.parametrize("kind", [set, dict])
def test_crowding_keys_are_no_argument_and_a_list_in_data(kind):
    sent = sent_as(kind, crowding(kind))
    with pytest.raises(Unfit):
        ArgumentReader(lambda size: None).decode(sent)
    assert DataReader().decode(sent) == sent["value"]


@pytest.mark.parametrize("kind", [set, dict])
def test_it_is_their_choice_that_makes_them_unfit(kind):
    assert type(DataReader().decode(sent_as(kind, [key * 3 for key in crowding(kind)]))) is kind


@pytest.mark.parametrize("kind", [set, dict])
def test_a_string_among_them_changes_nothing(kind):
    assert not hash_cheaply([*crowding(kind), "a"], kind)


@pytest.mark.parametrize(("bits", "fits"), [(128, True), (129, False)])
def test_a_number_that_is_compared_with_a_decimal_is_bounded(bits, fits):
    assert hash_cheaply([number := 1 << bits - 1, Decimal(number)], set) is fits


@pytest.mark.parametrize(("outer", "fits"), [(tuple, True), (frozenset, False)])
def test_equal_keys_may_hold_many_sets_only_outside_a_set(outer, fits):
    keys = [outer([frozenset(range(40))]) for _ in range(2)]
    assert hash_cheaply(keys, set) is fits


def check(annotation, sent):
    return taking(annotation)._check(in_message({"x": sent}))["x"]


@pytest.mark.parametrize("annotation", [set[int], frozenset[int], dict[int, int]], ids=str)
def test_a_signature_makes_no_table_of_crowding_keys(annotation):
    is_dict = annotation.__origin__ is dict
    sent = dict.fromkeys(map(str, crowding(dict)), 0) if is_dict else crowding(set)
    with pytest.raises(ToolError, match="not cheaply"):
        check(annotation, sent)


def test_a_set_that_is_copied_is_rehearsed_in_its_own_order_too(monkeypatch):
    rehearsed = []

    def spy(keys, kind):
        rehearsed.append(keys)
        return hash_cheaply(keys, kind)

    monkeypatch.setattr(exact, "hash_cheaply", spy)
    monkeypatch.setattr(reading, "hash_cheaply", spy)
    check(set[int], [2, 1])
    DataReader().decode(tag("set", [tag("set", [4, 3])]))
    assert rehearsed == [[2, 1], [1, 2], [4, 3], [3, 4], [frozenset({3, 4})]]


def test_a_list_of_tuples_for_a_bare_set_gets_advice():
    with pytest.raises(ToolError, match="pass a set"):
        check(set, [[1, 2]])


def test_what_a_tool_returns_is_not_checked():
    assert Reader().decode(tag("set", crowding(set))) == {*crowding(set)}


def test_the_rehearsal_stops_at_its_bound(monkeypatch):
    class Counted(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

    monkeypatch.setattr(hashing, "MAX_STEPS_PER_KEY", 1)
    hashes = Counted(keys := crowding(dict))
    assert rehearse(keys, hashes, dict) is None
    assert hashes.reads < 30 * len(keys)


def test_hashes_are_salted_before_they_are_counted(monkeypatch):
    counted = []
    monkeypatch.setattr(hashing, "Counter", lambda each: counted.extend(each) or Counter(each))
    assert hash_cheaply([1, 2, 3], set)
    assert len(counted) == 3 and not {1, 2, 3} & {*counted}


def test_the_writer_puts_no_keys_of_two_dicts_into_one_table():
    compared = []

    class Key(int):
        def __hash__(self):
            return 0

        def __eq__(self, other):
            compared.append(other)
            return self is other

    TaggedWriter().encode([{Key(n): 0} for n in range(300)])
    assert len(compared) <= 600


def test_a_state_of_version_1_makes_text_of_keys_before_it_hashes_them():
    """In one table, 1, 1.0 and True would be one key."""
    sent = tag("dict", [[1, "a"], [1.0, "b"], [True, "c"], [None, "d"]])
    assert as_in_0_1(sent) == {"1": "a", "1.0": "b", "true": "c", "null": "d"}
