/*
 * The functions of the WebSocket frame parser, for any limit and any bytes. The loop that calls
 * them, websocket_next, is not proved: its goals are too large for the prover.
 */
#include "assumed.h"

#include "utf8.h"
#include "wire/websocket.h"

/* The prover knows little of bits, so it is given these facts. The compiler checks all 256 cases. */
#define BITS_OF(byte)                                                            \
    (((byte) & ~0x80) == (byte) % 0x80 && ((byte) & 0x7f) == (byte) % 0x80 &&    \
     (((byte) & 8) == 0 || (byte) % 16 >= 8) && (((byte) & 8) != 0 || (byte) % 16 < 8))
#define BITS_OF_4(first) \
    (BITS_OF(first) && BITS_OF(first + 1) && BITS_OF(first + 2) && BITS_OF(first + 3))
#define BITS_OF_16(first) \
    (BITS_OF_4(first) && BITS_OF_4(first + 4) && BITS_OF_4(first + 8) && BITS_OF_4(first + 12))
#define BITS_OF_64(first) \
    (BITS_OF_16(first) && BITS_OF_16(first + 16) && BITS_OF_16(first + 32) && BITS_OF_16(first + 48))
_Static_assert(BITS_OF_64(0) && BITS_OF_64(64) && BITS_OF_64(128) && BITS_OF_64(192), "true");

/*@
  axiomatic bits {
    axiom bits_of_a_byte: \forall integer byte; 0 <= byte < 256 ==> BITS_OF(byte);
    logic integer width_of(integer second) = second % 128 <= 125 ? 0 : second % 128 == 126 ? 2 : 8;
  }
*/

#define WIDTH(ws) width_of((ws)->header[1])
#define HAS_HEADER(ws) ((ws)->header_size == 6 + WIDTH(ws))
#define IS_CONTROL(ws) ((ws)->header[0] % 128 >= 8)
#define IS_OPEN(ws) ((ws)->close == WEBSOCKET_OPEN)

/* What judge_kind has passed. */
#define IS_KIND(ws) \
    (IS_CONTROL(ws) ==> (ws)->header[0] % 128 <= 10 && WIDTH(ws) == 0)

/* The message stays within the limit. Only a control frame's payload may lie beyond it. */
#define IS_BETWEEN_PAYLOADS(ws) ((ws)->checked <= (ws)->message.size <= (ws)->limit)
#define IS_IN_PAYLOAD(ws)                                                                   \
    ((ws)->checked <= (ws)->payload_start <= (ws)->limit &&                                 \
     (ws)->payload_start <= (ws)->message.size &&                                           \
     (ws)->message.size + (ws)->left <=                                                     \
         (IS_CONTROL(ws) ? (ws)->payload_start + 125 : (ws)->limit))

/* A zeroed WebSocket meets this. */
#define IS_SOUND(ws)                                                                     \
    (\valid(ws) && !is_storage(\base_addr(ws)) && is_buffer((ws)->message) &&            \
     (ws)->header_size <= 6 + WIDTH(ws) && (IS_OPEN(ws) && (ws)->header_size >= 2 ==> IS_KIND(ws)) && \
     (IS_OPEN(ws) ==> (HAS_HEADER(ws) ? IS_IN_PAYLOAD(ws) : IS_BETWEEN_PAYLOADS(ws))))

/* These are taken on trust, as in assumed.h. */

//@ requires \valid(outbox) && is_readable(bytes); terminates \true; assigns *outbox;
bool outbox_send_raw(struct outbox *outbox, struct span bytes);

/* unmask and skip_ascii copy between bytes and words, which WP keeps in different memories. */
//@ requires \valid_read(from + (0 .. size - 1)) && size == width; terminates \true; assigns \nothing;
uint64_t load_word(const uint8_t *from, size_t size, size_t width);
/*@ requires \valid(to + (0 .. size - 1)) && size == width;
    terminates \true;
    assigns to[0 .. size - 1]; */
void store_word(uint8_t *to, size_t size, size_t width);
#undef memcpy
#define memcpy(to, from, size)                                                                      \
    (sizeof *(to) > 1     ? (void)(*(to) = load_word((const uint8_t *)(from), size, sizeof *(to))) \
     : sizeof *(from) > 1 ? store_word((uint8_t *)(to), size, sizeof *(from))                      \
                          : (void)copy_bytes((uint8_t *)(to), (const uint8_t *)(from), size))

/*@ requires \valid_read(buffer) && is_buffer(*buffer);
    assigns \nothing;
    ensures is_readable(\result) && \result.size == buffer->size; */
static inline struct span buffer_span(const struct buffer *buffer);

//@ requires \valid_read(header + 1); assigns \nothing; ensures \result == width_of(header[1]);
static size_t size_width(const uint8_t *header);

//@ requires \valid_read(websocket); assigns \nothing; ensures \result <==> HAS_HEADER(websocket);
static bool has_header(const struct websocket *websocket);

/*@ requires \valid_read(websocket);
    assigns \nothing;
    ensures \result == WEBSOCKET_OPEN ==> IS_KIND(websocket); */
static unsigned judge_kind(const struct websocket *websocket);

/*@ requires \valid(websocket) && IS_KIND(websocket) && IS_BETWEEN_PAYLOADS(websocket);
    assigns websocket->left, websocket->payload_start, websocket->is_too_large;
    ensures \result == WEBSOCKET_OPEN ==> IS_IN_PAYLOAD(websocket); */
static unsigned judge_size(struct websocket *websocket);
#define LOOP_judge_size_1 \
    loop invariant width == 0 ==> size <= 125; loop assigns i, size; loop variant width - i;

#define HEADER(ws) \
    ws->header[..], ws->header_size, ws->close, ws->left, ws->payload_start, ws->is_too_large
#define HAS_READ(ws, input)                                                                 \
    (MOVED(input, Pre, 0) &&                                                                \
     (input->at == \at(input->at, Pre) && IS_OPEN(ws) && HAS_HEADER(ws) ==>                 \
      \at(IS_OPEN(ws) && HAS_HEADER(ws), Pre)))

/*@ requires IS_SOUND(websocket) && IS_CURSOR(input);
    assigns HEADER(websocket), input->at;
    ensures IS_SOUND(websocket);
    ensures HAS_READ(websocket, input);
    ensures IS_OPEN(websocket) && !HAS_HEADER(websocket) ==> LEFT(input) == 0; */
static void read_header(struct websocket *websocket, struct cursor *input);
#define LOOP_read_header_1                                                        \
    loop invariant IS_SOUND(websocket); loop invariant HAS_READ(websocket, input); \
    loop assigns HEADER(websocket), input->at; loop variant LEFT(input);

/*@ requires \valid_read(buffer) && is_buffer(*buffer) && at <= buffer->size;
    requires \valid_read(mask + (0 .. 3));
    assigns buffer->bytes[0 .. buffer->size - 1]; */
static void unmask(struct buffer *buffer, size_t at, const uint8_t mask[4]);
#define LOOP_unmask_1 \
    loop invariant at <= size; loop assigns at, word, bytes[0 .. size - 1]; loop variant size - at;
#define LOOP_unmask_2                                                      \
    loop invariant at + i <= size; loop assigns i, bytes[0 .. size - 1]; \
    loop variant size - at - i;

/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures MOVED(cursor, Pre, 0);
    ensures \result != CURSOR_END ==> LEFT(cursor) > 0; */
static int skip_ascii(struct cursor *cursor);
#define LOOP_skip_ascii_1 \
    loop invariant MOVED(cursor, Pre, 0); loop assigns cursor->at, word; loop variant LEFT(cursor);
#define LOOP_skip_ascii_2 \
    loop invariant MOVED(cursor, Pre, 0); loop assigns cursor->at; loop variant LEFT(cursor);

/*@ requires is_readable(text) && \valid(checked) && *checked <= text.size;
    assigns *checked;
    ensures *checked <= text.size; */
static unsigned judge_text(struct span text, size_t *checked, bool is_final);
#define LOOP_judge_text_1 \
    loop invariant cursor.at <= cursor.size; loop assigns cursor.at, lead; loop variant LEFT(&cursor);

//@ requires is_readable(payload); assigns \nothing; ensures \result != WEBSOCKET_OPEN;
static unsigned judge_close(struct span payload);

/*@ requires \valid(outbox) && is_readable(payload);
    requires payload.size <= 125;
    assigns *outbox; */
static bool send_control(struct outbox *outbox, uint8_t opcode, struct span payload);

/*@ requires IS_SOUND(websocket) && IS_OPEN(websocket) && HAS_HEADER(websocket) && \valid(outbox);
    requires !websocket->is_delivered;
    assigns websocket->message.bytes[0 .. websocket->message.size - 1], websocket->message.size,
      websocket->header_size, websocket->close, websocket->checked, websocket->is_fragmented,
      websocket->is_delivered, *outbox;
    ensures is_buffer(websocket->message) && websocket->header_size == 0;
    ensures IS_BETWEEN_PAYLOADS(websocket); */
static void end_frame(struct websocket *websocket, struct outbox *outbox);

#include "wire/websocket.c"
