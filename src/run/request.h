/* Checks the params of `execute`. What a program does with `inputs` and `files` is the engine's. */
#pragma once

#include "run/limits.h"

enum {
    REQUEST_MAX_TOOLS = 4096,
    REQUEST_MAX_TOOL_NAME = 256,
};

struct tool_name {
    uint8_t bytes[REQUEST_MAX_TOOL_NAME];
    size_t size;
};

static inline struct span tool_name_span(const struct tool_name *name)
{
    return (struct span){name->bytes, name->size};
}

/* False if the JSON string is empty or too long. */
MUST_USE bool tool_name_decode(struct tool_name *name, struct span string);

/* What a run keeps of its request. It owns `tools`, even after a failure. */
struct request {
    struct limits limits;
    bool stream;
    bool lists_tools;
    struct buffer tools; /* for each name: its size less one, in a byte, and its text */
};

/* `code` becomes the program, as a JSON string within the params. */
MUST_USE bool request_read(struct request *request, const struct limits *ceiling,
                           struct span params, struct span *code, struct rpc_fault *fault);

bool request_allows_tool(const struct request *request, const struct tool_name *name);
