/* The embedded interpreter, and the calls into the engine, which is frozen into the binary. */
#pragma once

#include <Python.h>

#include "wire/span.h"

/* Returns NULL, or why it could not start. */
MUST_USE const char *python_start(void);

/* Calls a function of an engine module, with a tuple that it consumes. NULL after an exception. */
MUST_USE PyObject *python_call(const char *module, const char *function, PyObject *arguments);

/* A list of strings, from an array that ends in NULL. */
PyObject *python_list(char **strings);

/* Takes the pending exception's text. */
const char *python_failure(void);
