#include "wire/inbox.h"

enum inbox_event inbox_next(struct inbox *inbox, struct cursor *input, struct span *message)
{
    if (inbox->delivered)
        inbox_free(inbox);

    struct span piece;
    enum frame_event event;
    while ((event = frame_parse(&inbox->parser, input, &piece)) == FRAME_PIECE)
        buffer_put(&inbox->body, piece);
    if (event == FRAME_MORE)
        return INBOX_MORE;
    if (event != FRAME_LAST_PIECE)
        return event == FRAME_OVERSIZED ? INBOX_OVERSIZED : INBOX_BROKEN;

    if (inbox->body.size > 0) { /* a body that came in one chunk is never copied */
        buffer_put(&inbox->body, piece);
        piece = buffer_span(&inbox->body);
    }
    inbox->delivered = true;
    *message = piece;
    return inbox->body.failed ? INBOX_NO_MEMORY : INBOX_MESSAGE;
}

void inbox_free(struct inbox *inbox)
{
    buffer_free(&inbox->body);
    inbox->delivered = false;
}
