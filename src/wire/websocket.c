#include "wire/websocket.h"

#include <wslay/wslay.h>

static ssize_t give_input(wslay_event_context_ptr context, uint8_t *bytes, size_t capacity,
                          int flags, void *user)
{
    (void)flags;
    struct websocket *websocket = user;
    struct span piece =
        cursor_take(websocket->input, websocket->verdict == WEBSOCKET_OPEN ? capacity : 0);
    if (piece.size == 0) {
        wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(bytes, piece.bytes, piece.size);
    return (ssize_t)piece.size;
}

/* wslay sends only pongs and the close frame. The outbox frames our messages itself. */
static ssize_t take_output(wslay_event_context_ptr context, const uint8_t *bytes, size_t size,
                           int flags, void *user)
{
    (void)context, (void)flags;
    struct websocket *websocket = user;
    return outbox_send_raw(websocket->outbox, (struct span){bytes, size}) ? (ssize_t)size : -1;
}

/* wslay reads on to the end of its buffer, so the code is fixed before a later frame can set it. */
static void condemn(struct websocket *websocket, enum websocket_close code)
{
    if (websocket->verdict != WEBSOCKET_OPEN)
        return;
    websocket->verdict = code;
    (void)wslay_event_queue_close(websocket->context, (uint16_t)code, NULL, 0);
}

static void begin_frame(wslay_event_context_ptr context,
                        const struct wslay_event_on_frame_recv_start_arg *frame, void *user)
{
    (void)context;
    struct websocket *websocket = user;
    websocket->in_data_frame = !wslay_is_ctrl_frame(frame->opcode);
    if (frame->opcode == WSLAY_CONNECTION_CLOSE && frame->payload_length == 1)
        websocket->is_malformed = true;
    if (frame->opcode == WSLAY_BINARY_FRAME)
        condemn(websocket, WEBSOCKET_NOT_TEXT);
    if (websocket->in_data_frame &&
        frame->payload_length > websocket->limit - websocket->message.size)
        condemn(websocket, WEBSOCKET_TOO_LARGE);
}

static void take_piece(wslay_event_context_ptr context,
                       const struct wslay_event_on_frame_recv_chunk_arg *piece, void *user)
{
    (void)context;
    struct websocket *websocket = user;
    if (websocket->in_data_frame && websocket->verdict == WEBSOCKET_OPEN)
        buffer_put(&websocket->message, (struct span){piece->data, piece->data_length});
    if (websocket->message.failed)
        condemn(websocket, WEBSOCKET_NO_MEMORY);
}

static void end_message(wslay_event_context_ptr context,
                        const struct wslay_event_on_msg_recv_arg *message, void *user)
{
    (void)context;
    struct websocket *websocket = user;
    if (message->opcode == WSLAY_TEXT_FRAME && websocket->verdict == WEBSOCKET_OPEN) {
        websocket->deliver(websocket->receiver, buffer_span(&websocket->message));
        buffer_free(&websocket->message);
    }
}

bool websocket_open(struct websocket *websocket)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = give_input,
        .send_callback = take_output,
        .on_frame_recv_start_callback = begin_frame,
        .on_frame_recv_chunk_callback = take_piece,
        .on_msg_recv_callback = end_message,
    };
    wslay_event_context_ptr context;
    if (wslay_event_context_server_init(&context, &callbacks, websocket) != 0)
        return false;
    /* wslay's own buffering costs about 100 bytes a fragment, so we join and count instead. */
    wslay_event_config_set_no_buffering(context, 1);
    wslay_event_config_set_max_recv_msg_length(context, UINT64_MAX);
    websocket->context = context;
    websocket->outbox->framing = OUTBOX_WEBSOCKET;
    return true;
}

/* With this much room, wslay can't leave half a control frame in the stream. */
static bool flush_control_frames(struct websocket *websocket)
{
    size_t size = wslay_event_get_queued_msg_length(websocket->context) +
                  2 * wslay_event_get_queued_msg_count(websocket->context);
    return buffer_reserve(&websocket->outbox->queue, size + OUTBOX_RESERVE) &&
           wslay_event_send(websocket->context) == 0;
}

enum websocket_close websocket_read(struct websocket *websocket, struct cursor *input)
{
    websocket->input = input;
    int error = wslay_event_recv(websocket->context);
    websocket->input = NULL;

    websocket->is_malformed |= error == WSLAY_ERR_CALLBACK_FAILURE;
    if (error != 0)
        condemn(websocket,
                error == WSLAY_ERR_NOMEM ? WEBSOCKET_NO_MEMORY : WEBSOCKET_PROTOCOL_ERROR);
    if (!wslay_event_want_read(websocket->context)) /* it has queued a close frame itself */
        condemn(websocket, WEBSOCKET_PROTOCOL_ERROR);
    if (websocket->verdict == WEBSOCKET_OPEN && !flush_control_frames(websocket))
        condemn(websocket, WEBSOCKET_NO_MEMORY);
    return websocket->verdict;
}

bool websocket_ping(struct websocket *websocket)
{
    return outbox_send_raw(websocket->outbox, SPAN("\x89\x00"));
}

void websocket_close(struct websocket *websocket, enum websocket_close code)
{
    condemn(websocket, code);
    /* If this fails, the peer still sees the stream end. */
    uint8_t frame[] = {0x88, 2, (uint8_t)(code >> 8), (uint8_t)code};
    if (!websocket->is_malformed ||
        !outbox_send_raw(websocket->outbox, (struct span){frame, sizeof frame}))
        (void)flush_control_frames(websocket);
    websocket->outbox->sealed = true;
    buffer_free(&websocket->message);
}

void websocket_free(struct websocket *websocket)
{
    wslay_event_context_free(websocket->context);
    websocket->context = NULL;
    buffer_free(&websocket->message);
}
