#include "executor/python.h"

#include "build_config.h"

/* Written by freeze.py. */
extern const struct _frozen engine_modules[];

static PyStatus configure(PyConfig *config)
{
    PyConfig_InitIsolatedConfig(config);
    config->site_import = 0;
    config->write_bytecode = 0;
    config->install_signal_handlers = 1;
    PyStatus status = PyConfig_SetBytesString(config, &config->home, BUILD_PYTHON_HOME);
    if (PyStatus_Exception(status))
        return status;
    return PyConfig_SetBytesString(config, &config->executable, BUILD_PYTHON);
}

/* id() and sys._getframe() raise events too. Calling Python for each would slow programs down. */
static int forward_audit_event(const char *event, PyObject *arguments, void *hook)
{
    static const char *const ignored[] = {"builtins.", "sys.", "object."};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        if (strncmp(event, ignored[i], strlen(ignored[i])) == 0)
            return 0;
    PyObject *result = PyObject_CallFunction(hook, "sO", event, arguments);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static const char *add_audit_hook(void)
{
    PyObject *module = PyImport_ImportModule("_glovebox.audit");
    PyObject *hook = module ? PyObject_GetAttrString(module, "hook") : NULL;
    Py_XDECREF(module);
    return hook && PySys_AddAuditHook(forward_audit_event, hook) == 0 ? NULL : python_failure();
}

const char *python_start(void)
{
    PyImport_FrozenModules = engine_modules;
    PyPreConfig early;
    PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    PyStatus status = Py_PreInitialize(&early);
    if (PyStatus_Exception(status))
        return status.err_msg;

    PyConfig config;
    status = configure(&config);
    if (!PyStatus_Exception(status))
        status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    return PyStatus_Exception(status) ? status.err_msg : add_audit_hook();
}

PyObject *python_call(const char *module, const char *function, PyObject *arguments)
{
    PyObject *owner = arguments ? PyImport_ImportModule(module) : NULL;
    PyObject *callable = owner ? PyObject_GetAttrString(owner, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(owner);
    Py_XDECREF(arguments);
    return result;
}

PyObject *python_list(char **strings)
{
    PyObject *list = PyList_New(0);
    for (; list && *strings; strings++) {
        PyObject *item = PyUnicode_DecodeFSDefault(*strings);
        if (!item || PyList_Append(list, item) != 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

/* The process is about to exit, so the references are left. */
const char *python_failure(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = value ? PyObject_Str(value) : NULL;
    const char *bytes = text ? PyUnicode_AsUTF8(text) : NULL;
    return bytes && *bytes ? bytes : "an exception without a message";
}
