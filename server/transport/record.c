// The log tells what a request was for and what it took, but nothing that was in its body.
#include "server/transport/record.h"

#include <string.h>

#include "compute/base/clock.h"
#include "server/transport/peer.h"

static const unsigned STATUSES[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = 200,
    [ERROR_BAD_REQUEST] = 400,
    [ERROR_INVALID_JSON] = 400,
    [ERROR_UNKNOWN_FIELD] = 400,
    [ERROR_MISSING_FIELD] = 400,
    [ERROR_INVALID_VALUE] = 400,
    [ERROR_INVALID_DATA] = 400,
    [ERROR_SHAPE_MISMATCH] = 400,
    [ERROR_DEVICE_UNAVAILABLE] = 400,
    [ERROR_UNAUTHORIZED] = 401,
    [ERROR_FORBIDDEN] = 403,
    [ERROR_FOREIGN_ORIGIN] = 403,
    [ERROR_READ_ONLY] = 403,
    [ERROR_NOT_FOUND] = 404,
    [ERROR_METHOD_NOT_ALLOWED] = 405,
    [ERROR_NOT_ACCEPTABLE] = 406,
    [ERROR_UPLOAD_TIMEOUT] = 408,
    [ERROR_IN_USE] = 409,
    [ERROR_PRECONDITION_FAILED] = 412,
    [ERROR_TOO_LARGE] = 413,
    [ERROR_INTERNAL] = 500,
    [ERROR_QUEUE_FULL] = 503,
    [ERROR_LOADING] = 503,
    [ERROR_DAMAGED] = 503,
    [ERROR_DATABASE_UNAVAILABLE] = 503,
    [ERROR_STOPPING] = 503,
    [ERROR_OUT_OF_MEMORY] = 503,
    [ERROR_DEADLINE_EXCEEDED] = 504,
    [ERROR_NO_ROOM] = 507,
};

// Never sent. It is the number that nginx made customary.
enum { STATUS_CLIENT_LEFT = 499 };

enum { MAX_FIELDS = 20, TRACE_ID_DIGITS = 32 };

typedef struct {
    LogField fields[MAX_FIELDS + 1];
    size_t count;
} Line;

// These leave out an empty text, and a number that is 0.
static void add_text(Line *line, const char *key, const char *text) {
    if (*text)
        line->fields[line->count++] = (LogField){key, .text = text};
}

static void add_number(Line *line, const char *key, double number) {
    if (number != 0)
        line->fields[line->count++] = (LogField){key, .number = number};
}

// W3C Trace Context: VERSION-TRACE-PARENT-FLAGS in lower-case hexadecimal. An id of zeros is void.
static void read_trace_id(const char *header, char id[TRACE_ID_DIGITS + 1]) {
    static const size_t DIGITS[] = {2, TRACE_ID_DIGITS, 16, 2};
    const char *part = header;
    for (size_t i = 0; part && i < 4; i++) {
        bool is_whole =
            strspn(part, "0123456789abcdef") == DIGITS[i] && (i == 3 || part[DIGITS[i]] == '-');
        part = is_whole ? part + DIGITS[i] + 1 : NULL;
    }
    const char *trace = part ? header + DIGITS[0] + 1 : "";
    if (strspn(trace, "0") < TRACE_ID_DIGITS)
        snprintf(id, TRACE_ID_DIGITS + 1, "%.*s", TRACE_ID_DIGITS, trace);
}

static void log_request(const Exchange *exchange, unsigned status, ErrorCode code,
                        uint64_t duration) {
    const Usage *usage = &exchange->usage;
    // The transport may already have reused the memory of an unsent request's headers.
    bool sent = exchange->progress == EXCHANGE_SENDING;
    const char *method = sent ? exchange->method : exchange->route ? exchange->route->method : "";
    Line line = {{{"id", .text = exchange->request_id},
                  {"method", .text = exchange->is_protobuf ? exchange->method : method},
                  {"path", .text = sent ? exchange->path : exchange->label},
                  {"status", .number = status},
                  {"bytes_in", .number = (double)exchange->received},
                  {"bytes_out", .number = sent ? (double)exchange->reply.size : 0},
                  {"duration_us", .number = as_microseconds(duration)}},
                 .count = 7};
    add_text(&line, "code", code ? error_code_name(code) : "");
    add_text(&line, "revision", exchange->revision);
    add_text(&line, "model", usage->names[SUBJECT_MODEL]);
    add_text(&line, "collection", usage->names[SUBJECT_COLLECTION]);
    add_number(&line, "rows", (double)usage->rows);
    add_number(&line, "tokens", (double)usage->tokens);
    add_number(&line, "queue_us", as_microseconds(usage->queue_ns));
    add_number(&line, "compute_us", as_microseconds(usage->compute_ns));
    add_text(&line, "peer", exchange->peer->address);
    add_text(&line, "key", exchange->holder.name);
    char trace_id[TRACE_ID_DIGITS + 1] = "";
    if (sent)
        read_trace_id(exchange->given.values[HEADER_TRACEPARENT], trace_id);
    add_text(&line, "trace_id", trace_id);
    log_write(exchange->desk->front->options.log, LOG_INFO, "request", line.fields);
}

static void record(const Exchange *exchange, unsigned status, ErrorCode code, uint64_t now) {
    const FrontOptions *options = &exchange->desk->front->options;
    uint64_t duration = now - exchange->started_at;
    metrics_count_request(options->metrics, exchange->label, status, code, as_seconds(duration),
                          &exchange->usage);
    if (code == ERROR_INTERNAL)
        LOG(options->log, LOG_ERROR, "failed", {"id", .text = exchange->request_id},
            {"error", .text = exchange->error.message});
    size_t slow_ms = options->config->slow_request_ms;
    if (slow_ms ? duration >= slow_ms * NS_PER_MS : options->config->access_log)
        log_request(exchange, status, code, duration);
}

unsigned record_answer(const Exchange *exchange) {
    ErrorCode code = exchange->error.code;
    record(exchange, STATUSES[code], code, exchange->answered_at);
    return STATUSES[code];
}

void record_departure(const Exchange *exchange) {
    record(exchange, STATUS_CLIENT_LEFT, ERROR_NONE, clock_now());
}
