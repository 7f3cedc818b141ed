/* Must fail. ci/fuzz runs it to show that each engine mutates, finds a fault and reports it. */
#include "support/fuzz.h"

void fuzz_one(struct cursor input)
{
    REQUIRE(cursor_next(&input) < 0x80);
}
