/* The output cap. */
#include "support.h"

#include "run/cap.h"
#include "wire/text.h"

#include <stdlib.h>

/* Characters of each size and of each cost. No two stretches of it are alike. */
static struct span varied_text(void)
{
    static struct transcript text;
    for (int i = 0; text.size < 250; i++)
        transcribe(&text, "%dé\n€\x01😀\"", i);
    return span_of_string(text.text);
}

static size_t cost_of(struct span text)
{
    size_t cost = 0;
    for (size_t i = 0; i < text.size; i++)
        cost += text_escaped_size(text.bytes[i]);
    return cost;
}

/* Returns the head's size and the number dropped, in one figure. */
static uint64_t check(struct span text, size_t limit, size_t cut)
{
    struct cap cap = {.storage = malloc(limit + (limit == 0)), .limit = limit};
    cap_add(&cap, (struct span){text.bytes, cut});
    assert_true(cap_is_valid(&cap));
    cap_add(&cap, (struct span){text.bytes + cut, text.size - cut});
    struct cap_text kept = cap_finish(&cap);
    assert_true(cap_is_valid(&cap));

    const uint8_t *tail = text.bytes + kept.head.size + cap.dropped;
    assert_int_equal(kept.head.size + cap.dropped + kept.tail[0].size + kept.tail[1].size,
                     text.size);
    assert_memory_equal(kept.head.bytes, text.bytes, kept.head.size);
    assert_memory_equal(kept.tail[0].bytes, tail, kept.tail[0].size);
    assert_memory_equal(kept.tail[1].bytes, tail + kept.tail[0].size, kept.tail[1].size);
    assert_false(utf8_is_continuation(text.bytes[kept.head.size]) || utf8_is_continuation(*tail));

    size_t cost = cost_of(kept.head) + cost_of(kept.tail[0]) + cost_of(kept.tail[1]) +
                  (kept.has_mark ? CAP_MARK_ROOM : 0);
    assert_true(cost <= limit);
    assert_true(cap.dropped == 0 || cost + 6 > limit); /* nothing is dropped that would have fit */
    assert_int_equal(cap.dropped == 0, cost_of(text) <= limit);
    assert_true(cap.dropped == 0 || kept.has_mark || limit < 2 * (size_t)CAP_MARK_ROOM);
    free(cap.storage);
    return (uint64_t)kept.head.size << 32 | cap.dropped;
}

TEST(head_and_tail_are_kept_at_every_limit)
{
    struct span text = varied_text();
    for (size_t limit = 0; limit <= cost_of(text) + 1; limit++)
        check(text, limit, 0);
}

SLOW_TEST(where_the_text_is_cut_changes_nothing)
{
    struct span text = varied_text();
    for (size_t limit = 0; limit <= cost_of(text) + 1; limit++) {
        uint64_t uncut = check(text, limit, 0);
        for (size_t cut = 1; cut <= text.size; cut++)
            if (!utf8_is_continuation(text.bytes[cut]))
                assert_int_equal(check(text, limit, cut), uncut);
    }
}

TEST(finishing_twice_changes_nothing)
{
    uint8_t storage[200];
    struct cap cap = {.storage = storage, .limit = sizeof storage};
    cap_add(&cap, span_of_string(repeat('x', 1000)));
    for (int i = 0; i < 2; i++) {
        assert_int_equal(cap_finish(&cap).head.size, 100);
        assert_int_equal(cap.dropped, 800 + CAP_MARK_ROOM);
    }
}

TEST(each_broken_promise_makes_a_cap_invalid)
{
    const struct cap full = {NULL, 20, 4, 10, true, 15, 16, 10};
    assert_true(cap_is_valid(&full));
    struct cap caps[] = {full,
                         full,
                         full,
                         full,
                         full,
                         {NULL, 20, .tail_start = 1},
                         {NULL, 20, .tail_size = 1},
                         {NULL, 20, .tail_cost = 1}};
    caps[0].head_cost = 3;
    caps[1].head_cost = 11, caps[1].tail_cost = 9;
    caps[2].tail_cost++;
    caps[3].tail_size++;
    caps[4].tail_start++;
    for (size_t i = 0; i < COUNT_OF(caps); i++)
        assert_false(cap_is_valid(&caps[i]));
}
