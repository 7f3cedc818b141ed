/* For calls into a library that was built without MSan. Under any other build these do nothing. */
#pragma once

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT */
#endif
#if __has_feature(memory_sanitizer) && !defined(MSAN_SEES_ALL)
#include <sanitizer/msan_interface.h>
#define MSAN_TRUST(bytes, size) __msan_unpoison(bytes, size)
#define MSAN_PAUSE() __msan_scoped_disable_interceptor_checks()
#define MSAN_RESUME() __msan_scoped_enable_interceptor_checks()
#else
#define MSAN_TRUST(bytes, size) ((void)0)
#define MSAN_PAUSE() ((void)0)
#define MSAN_RESUME() ((void)0)
#endif
