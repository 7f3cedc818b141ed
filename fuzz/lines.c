/*
 * Teaches libFuzzer that a script is made of lines. Its own mutations mostly break a line, where
 * these add, drop, move or change whole events. Other engines ignore them.
 */
#include "support/fuzz.h"
#include "support/msan.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

struct text {
    uint8_t *bytes;
    size_t size, capacity;
    unsigned seed;
};

static size_t pick(struct text *text, size_t count)
{
    return (size_t)rand_r(&text->seed) % count;
}

/* Where a line begins, or the end. Every line is as likely as any other. */
static size_t pick_line(struct text *text, struct span script)
{
    size_t chosen = script.size, lines = 0;
    for (size_t at = 0; at < script.size; at++)
        if (script.bytes[at] == '\n' && pick(text, ++lines) == 0)
            chosen = at + 1;
    return chosen;
}

static struct span lines_at(struct span script, size_t at, size_t count)
{
    struct cursor cursor = {script.bytes, script.size, at};
    while (count-- > 0)
        take_line(&cursor);
    return cursor_since(&cursor, at);
}

static void replace(struct text *text, size_t at, size_t size, struct span with)
{
    static uint8_t copy[FUZZ_MAX_INPUT];
    if (text->size - size + with.size > text->capacity || with.size > sizeof copy)
        return;
    memcpy(copy, with.bytes, with.size);
    memmove(text->bytes + at + with.size, text->bytes + at + size, text->size - at - size);
    memcpy(text->bytes + at, copy, with.size);
    text->size += with.size - size;
}

/* Given nothing, libFuzzer often makes a word of the dictionary. Events there begin with \n. */
static void insert_event(struct text *text, size_t at)
{
    uint8_t word[256];
    for (int tries = 0; tries < 32; tries++) {
        size_t size = LLVMFuzzerMutate(word, 0, sizeof word);
        MSAN_TRUST(word, size);
        if (size > 2 && word[0] == '\n' && word[size - 1] == '\n') {
            replace(text, at, 0, (struct span){word + 1, size - 1});
            return;
        }
    }
}

/* Changes a number of this line, or adds one. Small ones are the most likely. */
static void change_number(struct text *text, size_t at, size_t size)
{
    size_t start = at + pick(text, size + 1), end;
    while (start < at + size && !isdigit(text->bytes[start]) && text->bytes[start] != '\n')
        start++;
    for (end = start; end < text->size && isdigit(text->bytes[end]);)
        end++;
    char number[16];
    snprintf(number, sizeof number, "%s%zu", end > start ? "" : " ",
             pick(text, (size_t)2 << pick(text, 1 + pick(text, 14))));
    replace(text, start, end - start, span_of_string(number));
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    struct text text = {bytes, size, capacity, seed};
    struct span script = {bytes, size};
    MSAN_TRUST(bytes, size);
    size_t at = pick_line(&text, script), choice = pick(&text, 12);
    size_t line_size = lines_at(script, at, 1).size;
    if (choice < 4)
        insert_event(&text, at);
    else if (choice < 6)
        replace(&text, at, line_size, SPAN_EMPTY);
    else if (choice < 7)
        replace(&text, at, 0, lines_at(script, pick_line(&text, script), 1 + pick(&text, 4)));
    else if (choice < 9)
        change_number(&text, at, line_size);
    else if (choice < 10)
        change_number(&text, 0, lines_at(script, 0, 1).size);
    else
        return LLVMFuzzerMutate(bytes, size, capacity);
    return text.size;
}

/* A few lines of the second script go into the first. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *bytes, size_t capacity, unsigned seed)
{
    struct text text = {bytes, 0, capacity, seed};
    struct span donor = {second, second_size};
    MSAN_TRUST(first, first_size);
    MSAN_TRUST(second, second_size);
    replace(&text, 0, 0, (struct span){first, first_size});
    size_t at = pick_line(&text, (struct span){bytes, text.size});
    size_t from = pick_line(&text, donor);
    replace(&text, at, 0, lines_at(donor, from, 1 + pick(&text, 8)));
    return text.size;
}
