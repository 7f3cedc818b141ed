/* JSON-RPC 2.0 envelopes. Decoding yields spans of the message; ids and payloads stay as bytes. */
#pragma once

#include "wire/fields.h"
#include "wire/outbox.h"

enum rpc_code {
    RPC_OK = 0,
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_CRASHED = -32001,
    RPC_TIMEOUT = -32002,
    RPC_BUSY = -32003,
    RPC_MEMORY_LIMIT = -32004,
    RPC_PROTOCOL_BROKEN = -32005,
    RPC_FORBIDDEN_CALL = -32006,
    RPC_TOO_LARGE = -32007,
    RPC_UNAVAILABLE = -32008,
    RPC_CANCELLED = -32009,
    RPC_TOO_MANY_CALLS = -32010,
};

enum {
    RPC_MAX_ID_SIZE = 128, /* of the text between a string's quotes, or of a number */
    RPC_ENVELOPE_ROOM = 256,
    RPC_MAX_FAULT_SIZE = 1024,
};

#define RPC_NULL_ID SPAN("null")
#define RPC_NO_MEMORY "the broker is out of memory"

struct rpc_fault {
    enum rpc_code code;
    char message[RPC_MAX_FAULT_SIZE];
};

/* Fills the fault in, and returns false for the caller to pass on. */
PRINTF_LIKE(3, 4)
bool rpc_fail(struct rpc_fault *fault, enum rpc_code code, const char *format, ...);

enum rpc_kind {
    RPC_REQUEST,
    RPC_NOTIFICATION,
    RPC_RESULT,
    RPC_ERROR,
};

struct rpc_message {
    enum rpc_kind kind;
    struct span id;       /* after a failure: the id to answer with */
    struct span answered; /* after a failure: the id of what was meant as a response, or empty */
    struct span method;
    struct span body; /* params (empty if absent), result or error */
};

MUST_USE bool rpc_decode(struct span bytes, struct rpc_message *message, struct rpc_fault *fault);

/* fields_pick for a request's params: any fault is RPC_INVALID_PARAMS. Absent is as {}. */
MUST_USE bool rpc_pick(struct span object, const char *where, const struct field *fields,
                       size_t count, struct span *values, struct rpc_fault *fault);

/* An id that outlives its message. */
struct rpc_id {
    uint8_t bytes[RPC_MAX_ID_SIZE + 2];
    size_t size;
};

struct rpc_id rpc_id_copy(struct span decoded_id);
struct rpc_id rpc_id_from_count(uint64_t count);

static inline struct span rpc_id_span(const struct rpc_id *id)
{
    return (struct span){id->bytes, id->size};
}

/* Strings are compared as text, and numbers as they are spelled. */
bool rpc_id_equals(const struct rpc_id *id, struct span value);

/* An envelope adds at most RPC_ENVELOPE_ROOM to its body. An empty id makes a notification. */
MUST_USE bool rpc_send_request(struct outbox *outbox, struct span id, const char *method,
                               struct span params);
MUST_USE bool rpc_send_response(struct outbox *outbox, struct span id, enum rpc_kind kind,
                                struct span body);

/* `data` is the members of the error's data object, or empty for none. */
MUST_USE bool rpc_send_error(struct outbox *outbox, struct span id, const struct rpc_fault *fault,
                             struct span data);

/* Fits in the outbox's reserve. */
MUST_USE bool rpc_send_no_memory(struct outbox *outbox, struct span id);
