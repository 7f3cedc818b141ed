/* Runs every test, or those that are named. --list-quick prints the names of the quick ones. */
#include "support.h"

#include <stdio.h>

static struct CMUnitTest known[1024];
static bool are_quick[COUNT_OF(known)];
static size_t known_count;
static void (*deferred)(void);

void test_defer(void (*function)(void))
{
    deferred = function;
}

static int restore(void **state UNUSED)
{
    void (*function)(void) = deferred;
    deferred = NULL;
    allocations_restore();
    if (function)
        function();
    return 0;
}

void test_register(const char *name, CMUnitTestFunction function, bool is_quick)
{
    assert_true(known_count < COUNT_OF(known));
    are_quick[known_count] = is_quick;
    known[known_count++] = (struct CMUnitTest){name, function, NULL, restore, NULL};
}

static int run_named(const char *name)
{
    for (size_t i = 0; i < known_count; i++)
        if (strcmp(known[i].name, name) == 0)
            return _cmocka_run_group_tests(name, &known[i], 1, NULL, NULL);
    fprintf(stderr, "there is no test named %s\n", name);
    return 1;
}

int main(int count, char **names)
{
    if (count == 1)
        return _cmocka_run_group_tests(names[0], known, known_count, NULL, NULL) != 0;
    if (strcmp(names[1], "--list-quick") == 0) {
        for (size_t i = 0; i < known_count; i++)
            if (are_quick[i])
                puts(known[i].name);
        return 0;
    }
    for (int i = 1; i < count; i++)
        if (run_named(names[i]) != 0)
            return 1;
    return 0;
}
