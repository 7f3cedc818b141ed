#include "executor/python.h"

#include "confine/policy.h"
#include "confine/steps.h"
#include "executor/show.h"

static void append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) != 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *list_mounts(const struct confinement *confinement)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < confinement->mount_count; i++) {
        const struct mount *mount = &confinement->mounts[i];
        append(&list,
               Py_BuildValue("(yis)", mount->path, mount->kind == MOUNT_DEVICE, mount->reason));
    }
    return list;
}

static PyObject *list_calls(void)
{
    static const char *const actions[] = {
        [POLICY_KILL] = "kill", [POLICY_ERRNO] = "errno", [POLICY_ALLOW] = "allow"};
    static const char *const tests[] = {[POLICY_MASKED_EQUAL] = "==", [POLICY_NOT_EQUAL] = "!="};
    PyObject *list = PyList_New(0);
    for (const struct policy_row *row = policy_rows; row < policy_rows + policy_row_count; row++)
        append(&list, Py_BuildValue("(ssi(zIKK)s)", row->calls, actions[row->action], row->error,
                                    tests[row->when.test], row->when.argument,
                                    (unsigned long long)row->when.mask,
                                    (unsigned long long)row->when.value, row->reason));
    return list;
}

static PyObject *list_rlimits(const struct launch_request *request)
{
    struct rlimit_row rows[RLIMITS_COUNT];
    rlimits_list(request, rows);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < RLIMITS_COUNT; i++)
        append(&list, Py_BuildValue("(sK)", rows[i].name, (unsigned long long)rows[i].value));
    return list;
}

static const char *print_tables(struct confinement *confinement, char **arguments)
{
    if (!mounts_choose(confinement))
        return confinement->failure;
    const char *failure = python_start();
    if (failure)
        return failure;
    PyObject *tables =
        Py_BuildValue("(NNNNi)", python_list(arguments), list_mounts(confinement), list_calls(),
                      list_rlimits(&confinement->request), POLICY_NEWEST_CALL);
    return python_call("_glovebox.policy", "show", tables) ? NULL : python_failure();
}

int show_policy(struct confinement *confinement, char **arguments)
{
    const char *failure = print_tables(confinement, arguments);
    if (failure)
        fprintf(stderr, "glovebox: policy: %s\n", failure);
    return failure ? EXIT_FAILURE : EXIT_SUCCESS;
}
