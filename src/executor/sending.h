/* The sender's functions, as the engine calls them. */
#pragma once

#define Py_LIMITED_API 0x030b0000
#include <Python.h>

extern PyMethodDef sending_functions[];

/*
 * With both of these, an executor that exits or crashes first sends what it holds. The first is for
 * the template. It comes before the filters, since --syscalls strict has no sigaltstack, and before
 * the preloaded modules, which may handle faults themselves.
 */
void sending_prepare(void);
void sending_guard_exits(void);
