/*
 * The server's side of an open WebSocket, on wslay: bytes in, whole text messages out. Pongs and
 * the close frame go to the outbox, which the caller owns. Holds at most one message, the limit.
 */
#pragma once

#include "wire/outbox.h"

enum websocket_close {
    WEBSOCKET_OPEN = 0,
    WEBSOCKET_GOING_AWAY = 1001,
    WEBSOCKET_PROTOCOL_ERROR = 1002, /* or the code that wslay has chosen, or the peer's own */
    WEBSOCKET_NOT_TEXT = 1003,
    WEBSOCKET_TOO_LARGE = 1009,
    WEBSOCKET_NO_MEMORY = 1011,
};

struct websocket {
    /* Set by the caller, before websocket_open. */
    size_t limit;
    struct outbox *outbox;
    void (*deliver)(void *receiver, struct span message);
    void *receiver;

    struct wslay_event_context *context;
    struct cursor *input;
    struct buffer message;
    bool in_data_frame;
    bool is_malformed; /* wslay would close without a code */
    enum websocket_close verdict;
};

MUST_USE bool websocket_open(struct websocket *websocket);

/* Delivers every message in the input. Unless it says WEBSOCKET_OPEN, close with its verdict. */
MUST_USE enum websocket_close websocket_read(struct websocket *websocket, struct cursor *input);

MUST_USE bool websocket_ping(struct websocket *websocket);

/* Queues the close frame and seals the outbox. */
void websocket_close(struct websocket *websocket, enum websocket_close code);
void websocket_free(struct websocket *websocket);
