/* Under -Dbroker_sanitizers this stands in for the lock-down of the broker and of the reader. */
#include "confine/confine.h"

bool stay_unconfined(enum filter filter, bool no_landlock, int out,
                     struct fault *fault) __asm__("__wrap_confine_reader");

bool stay_unconfined(enum filter filter, bool no_landlock, int out, struct fault *fault)
{
    (void)filter, (void)no_landlock, (void)out, (void)fault;
    return true;
}
