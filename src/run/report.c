/* Words a run's output and its terminal response. No envelope of the executor's is passed on. */
#include "run/run.h"

#include "wire/control.h"
#include "wire/text.h"

#include <inttypes.h>
#include <stdio.h>

const char *const run_stream_names[RUN_STREAMS] = {"stdout", "stderr"};

void usage_put(struct buffer *buffer, const struct usage *usage)
{
    struct control_member members[] = {
        {"wall_ms", NULL, (int64_t)usage->wall_ms},
        {"cpu_ms", NULL, (int64_t)usage->cpu_ms},
        {"max_rss_kb", NULL, (int64_t)usage->max_rss_kb},
        {"tool_calls", NULL, (int64_t)usage->tool_calls},
    };
    control_put_object(buffer, members, COUNT_OF(members));
}

static bool stream_pieces(struct connection *connection, enum run_stream stream,
                          const struct span *pieces, size_t count)
{
    if (!connection->run->request.stream)
        return true;
    struct buffer params = {0};
    buffer_put(&params, SPAN("{\"id\":"));
    buffer_put(&params, rpc_id_span(&connection->run->id));
    buffer_put(&params, SPAN(",\"stream\":\""));
    buffer_put(&params, span_of_string(run_stream_names[stream]));
    buffer_put(&params, SPAN("\",\"text\":\""));
    size_t without_text = params.size;
    for (size_t i = 0; i < count; i++)
        text_put_escaped(&params, pieces[i]);
    bool is_empty = params.size == without_text;
    buffer_put(&params, SPAN("\"}"));
    bool sent = !params.failed && (is_empty || rpc_send_request(&connection->to_peer, SPAN_EMPTY,
                                                                "output", buffer_span(&params)));
    buffer_free(&params);
    return sent;
}

bool report_output(struct connection *connection, enum run_stream stream, struct span text)
{
    return stream_pieces(connection, stream, &text, 1);
}

/* The head was streamed as it came. The rest is known only now. */
static void put_stream(struct connection *connection, enum run_stream stream, struct buffer *data)
{
    struct cap *cap = &connection->run->output[stream];
    struct cap_text text = cap_finish(cap);
    char mark[CAP_MARK_ROOM - 2] = ""; /* its two line feeds cost two bytes each */
    if (text.has_mark)
        snprintf(mark, sizeof mark, "\n[... %" PRIu64 " bytes dropped ...]\n", cap->dropped);
    struct span pieces[] = {text.head, span_of_string(mark), text.tail[0], text.tail[1]};
    data->failed |= !stream_pieces(connection, stream, pieces + 1, COUNT_OF(pieces) - 1);

    buffer_put(data, SPAN("\""));
    buffer_put(data, span_of_string(run_stream_names[stream]));
    buffer_put(data, SPAN("\":\""));
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        text_put_escaped(data, pieces[i]);
    buffer_put(data, SPAN("\","));
}

/* The members that a result and an error's data share. */
static void put_data(struct connection *connection, struct buffer *data)
{
    struct run *run = connection->run;
    struct control_member dropped[RUN_STREAMS];
    for (enum run_stream stream = 0; stream < RUN_STREAMS; stream++) {
        put_stream(connection, stream, data);
        dropped[stream] = (struct control_member){run_stream_names[stream], NULL,
                                                  (int64_t)run->output[stream].dropped};
    }
    buffer_put(data, SPAN("\"dropped\":"));
    control_put_object(data, dropped, RUN_STREAMS);
    buffer_put(data, SPAN(",\"usage\":"));
    usage_put(data, &run->usage);
}

static void put_if_present(struct buffer *body, struct span prefix, struct span value)
{
    if (value.size > 0) {
        buffer_put(body, prefix);
        buffer_put(body, value);
    }
}

static void put_result(struct buffer *body, struct span data, const struct result *result)
{
    buffer_put(body, result->completed ? SPAN("{\"status\":\"completed\",")
                                       : SPAN("{\"status\":\"error\","));
    buffer_put(body, data);
    put_if_present(body, SPAN(",\"value\":"), result->value);
    put_if_present(body, SPAN(",\"files\":"), result->files);
    put_if_present(body, SPAN(",\"error\":{\"type\":"), result->error_type);
    put_if_present(body, SPAN(",\"message\":"), result->error_message);
    put_if_present(body, SPAN(",\"traceback\":"), result->error_traceback);
    buffer_put(body, result->completed ? SPAN("}") : SPAN("}}"));
}

static bool send_result(struct connection *connection, struct span data, struct result *result)
{
    struct run *run = connection->run;
    struct buffer body = {0};
    put_result(&body, data, result);
    if (body.size > run_limit(run, LIMIT_MESSAGE_BYTES) - RPC_ENVELOPE_ROOM) {
        *result = (struct result){
            .error_type = SPAN("\"ResultTooLarge\""),
            .error_message =
                SPAN("\"the output, value, files and error together exceed the message "
                     "limit; return less, or raise max_message_bytes "
                     "(--max-message-bytes)\""),
            .error_traceback = SPAN("\"\""),
        };
        body.size = 0;
        put_result(&body, data, result);
    }
    bool sent = !body.failed && rpc_send_response(&connection->to_peer, rpc_id_span(&run->id),
                                                  RPC_RESULT, buffer_span(&body));
    buffer_free(&body);
    return sent;
}

bool report_end(struct connection *connection, struct result *result)
{
    struct run *run = connection->run;
    struct buffer data = {0};
    put_data(connection, &data);
    bool sent = !data.failed && (run->verdict.code == RPC_OK
                                     ? send_result(connection, buffer_span(&data), result)
                                     : rpc_send_error(&connection->to_peer, rpc_id_span(&run->id),
                                                      &run->verdict, buffer_span(&data)));
    buffer_free(&data);
    return sent;
}
