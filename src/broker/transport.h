/* Turns an orchestrator's bytes into messages for its job: Content-Length frames, or a WebSocket.
 */
#pragma once

#include "broker/job.h"
#include "wire/websocket.h"

/* Zeroed but for its kind and the limit of the member that it uses, a transport has read nothing.
 */
struct transport {
    bool is_websocket;
    struct inbox inbox;
    struct websocket websocket;
    uint64_t heard_ms;  /* the last byte, or our last ping */
    uint64_t active_ms; /* the last message, or the last moment with a run */
    bool is_pinged;
};

/* These two return why the connection must close, or NULL. */
MUST_USE const char *transport_feed(struct transport *transport, struct job *job,
                                    struct cursor *input);
MUST_USE const char *transport_check_timers(struct transport *transport, struct job *job);

/* Would the end of input cut a frame short? */
bool transport_is_in_frame(const struct transport *transport);

void transport_free(struct transport *transport);
