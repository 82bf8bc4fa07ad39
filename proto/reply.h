// Writes the JSON bodies of /v1 replies, appending to a buffer. Any thread; no shared state.
#pragma once

#include "proto/buffer.h"
#include "proto/request.h"

typedef struct {
    double decode_us, queue_us, compute_us, encode_us, total_us;
} Timing;

// A finished job's answer comes in two calls, so that the first can be timed for the second.
// The first fails if memory is short or the text would pass `max_bytes`.
bool reply_write_result(Buffer *out, const JobRequest *request, size_t max_bytes, Error *error);
void reply_write_timing(Buffer *out, const Timing *timing);

// The value of the Server-Timing header, terminated.
enum { SERVER_TIMING_SIZE = 192 };
void reply_format_server_timing(char text[SERVER_TIMING_SIZE], const Timing *timing);

// One tensor, in a form that can be sent back as it is.
bool reply_write_tensor(Buffer *out, const Tensor *tensor, Encoding encoding, size_t max_bytes,
                        Error *error);

// {"name", "dtype", "shape", "bytes"}.
void reply_write_tensor_summary(Buffer *out, const char *name, const Tensor *tensor);

void reply_write_error(Buffer *out, const Error *error);
