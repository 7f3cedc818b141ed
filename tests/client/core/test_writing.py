"""What the JSON writer costs, counted in looks at a value and not in time."""

import json

from glovebox._values import plain


def test_a_deep_value_is_looked_at_a_few_times_and_not_once_for_each_level_above(monkeypatch):
    value, depth, looks = [1, 2], 150, []
    for _ in range(depth):
        value = [value]
    monkeypatch.setattr(plain, "length_hint", lambda each: looks.append(each) or 0)
    assert json.loads(plain.Writer().encode(value)) == value
    assert len(looks) < 4 * depth
