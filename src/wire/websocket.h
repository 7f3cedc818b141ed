/*
 * The server's side of an open WebSocket (RFC 6455): bytes in, whole text messages out. Pongs and
 * the close frame go to the caller's outbox. It holds at most one message and one control frame.
 */
#pragma once

#include "wire/outbox.h"

enum websocket_close {
    WEBSOCKET_OPEN = 0,
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_GOING_AWAY = 1001,
    WEBSOCKET_PROTOCOL_ERROR = 1002,
    WEBSOCKET_NOT_TEXT = 1003,
    WEBSOCKET_NOT_UTF8 = 1007,
    WEBSOCKET_TOO_LARGE = 1009,
    WEBSOCKET_NO_MEMORY = 1011,
};

/* Zeroed but for its limit, a WebSocket has just opened. Its owner frees `message`. */
struct websocket {
    size_t limit;
    uint8_t header[14];
    size_t header_size;    /* so far */
    uint64_t left;         /* of this frame's payload */
    struct buffer message; /* the fragments so far, and after them this frame's payload */
    size_t payload_start;
    size_t checked; /* how much of the message is known to be UTF-8 */
    bool is_fragmented, is_delivered;
    unsigned close; /* WEBSOCKET_OPEN, or the code to close with, which may be the peer's own */
    bool is_too_large;
};

/*
 * The message is valid until the next call. False once the input is used up, or `close` is set. The
 * caller must then call websocket_close.
 */
MUST_USE bool websocket_next(struct websocket *websocket, struct cursor *input,
                             struct outbox *outbox, struct span *message);

MUST_USE bool websocket_ping(struct outbox *outbox);

/* Queues the close frame and seals the outbox. If `close` is set, that is the code. */
void websocket_close(struct websocket *websocket, struct outbox *outbox, unsigned code);
