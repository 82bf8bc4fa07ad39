// Writes the bodies of /v1 replies, appending to a buffer. Any thread; no shared state.
#pragma once

#include "proto/buffer.h"
#include "proto/v1/request.h"

typedef struct {
    double decode_us, queue_us, compute_us, encode_us, total_us;
} Timing;

// How an answer is laid out. Start from a zeroed one, which stands for plain JSON.
typedef struct {
    const char *content_type; // NULL is JSON
    size_t json_size;         // of a binary answer: the value of JSON_LENGTH_HEADER
    size_t timing_at;         // where blanks were left for the timings; 0 if they go at the end
} Framing;

// Picks the .npy form if the Accept header, which may be NULL, prefers it. Fails if the result of
// the admitted job would not survive that, and JSON will not do.
bool reply_negotiate(JobRequest *request, const char *accept, Error *error);

// A finished job's answer comes in two calls, so that the first can be timed for the second.
// The first fails if memory is short or the answer would pass `max_bytes`.
bool reply_write_result(Buffer *out, const JobRequest *request, size_t max_bytes, Framing *framing,
                        Error *error);
void reply_write_timing(Buffer *out, const Framing *framing, const Timing *timing);

// The value of the Server-Timing header, terminated.
enum { SERVER_TIMING_SIZE = 192 };
void reply_format_server_timing(char text[SERVER_TIMING_SIZE], const Timing *timing);

// One tensor as a whole body, in a form that can be sent back as it is. `encoding` is base64 or
// JSON.
bool reply_write_tensor(Buffer *out, const Tensor *tensor, Encoding encoding, size_t max_bytes,
                        Error *error);

// {"name", "dtype", "shape", "bytes"}. The bytes include those of scales and zero points.
void reply_write_tensor_summary(Buffer *out, const char *name, const Tensor *tensor);

void reply_write_error(Buffer *out, const Error *error);
