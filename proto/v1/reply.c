// Writes replies straight into their buffer, without jansson or printf.
#include "proto/v1/reply.h"

#include <math.h>
#include <string.h>

#include "compute/base/pace.h"
#include "compute/tensor/number.h"
#include "proto/accept.h"
#include "proto/base64/base64.h"
#include "proto/files/npy.h"
#include "proto/model/labels.h"
#include "proto/model/model.h"
#include "proto/text/decimal.h"
#include "proto/v1/plan.h"

// Room for all of an answer that follows a payload, so that the buffer need not grow again.
enum { TRAILER_SIZE = 512 };

// The longest that the timings get, and what the tail of a binary answer is aligned to.
enum { TIMING_SIZE = 176, TAIL_ALIGNMENT = 64 };

typedef struct {
    Buffer *out;
    Encoding encoding;
    size_t limit;       // on out->size
    Tail *tail;         // for ENCODING_BINARY
    const Port *labels; // set for a tensor that stands for strings
} Writer;

// Writing stops as soon as this is false.
static bool has_room(const Writer *writer, size_t bytes) {
    return !writer->out->failed && size_add(writer->out->size, bytes) <= writer->limit;
}

static void write_sizes(Buffer *out, const size_t *sizes, int count) {
    buffer_append_text(out, "[");
    for (int i = 0; i < count; i++) {
        buffer_append(out, ",", i > 0);
        buffer_append_unsigned(out, sizes[i]);
    }
    buffer_append_text(out, "]");
}

static void write_type(Buffer *out, const Tensor *tensor) {
    buffer_append_text(out, "\"dtype\":\"");
    buffer_append_text(out, dtype_name(tensor->dtype));
    buffer_append_text(out, "\",\"shape\":");
    write_sizes(out, tensor->shape.dims, tensor->shape.rank);
}

static bool write_base64(const Writer *writer, const Tensor *tensor) {
    size_t length = base64_length(tensor_bytes(tensor));
    char *room =
        has_room(writer, length) ? buffer_reserve(writer->out, length + TRAILER_SIZE) : NULL;
    if (!room)
        return false;
    room[0] = room[length + 1] = '"';
    base64_encode(tensor->data, tensor_bytes(tensor), room + 1);
    writer->out->size += length + 2;
    return true;
}

// Writes the part of the tensor that starts at value `*next` and spans the axes from `axis` on.
static bool write_nested(const Writer *writer, const Tensor *tensor, int axis, size_t *next) {
    Buffer *out = writer->out;
    char *room = buffer_reserve(out, DECIMAL_SIZE + 1);
    if (!room)
        return false;
    if (axis == tensor->shape.rank && writer->labels) {
        buffer_append_json_string(out, label_at(writer->labels, tensor, (*next)++));
    } else if (axis == tensor->shape.rank) {
        uint64_t code = code_load(tensor->dtype, tensor->data, (*next)++);
        out->size += decimal_write(room, tensor->dtype, code) - room;
    } else {
        out->bytes[out->size++] = '[';
        for (size_t i = 0; i < tensor->shape.dims[axis]; i++) {
            if (i > 0)
                out->bytes[out->size++] = ',';
            if (!write_nested(writer, tensor, axis + 1, next) || !pace_at(*next ? *next : i))
                return false;
        }
        out->bytes[out->size++] = ']';
    }
    // Keeps room for the comma or bracket that follows.
    return has_room(writer, 0) && buffer_reserve(out, 1);
}

// With one character for each value. Brackets alone can be too much, as for [1000000000,0].
static size_t least_nested_length(const Shape *shape) {
    size_t length = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        length = size_max(2, size_add(size_mul(shape->dims[axis], size_add(length, 1)), 1));
    return length;
}

static bool write_data(const Writer *writer, const Tensor *tensor) {
    bool in_tail = writer->encoding == ENCODING_BINARY;
    buffer_append_text(writer->out, in_tail ? ",\"offset\":" : ",\"data\":");
    if (in_tail) {
        buffer_append_unsigned(writer->out,
                               tail_add(writer->tail, tensor, dtype_bytes(tensor->dtype, 1)));
        return true;
    }
    if (writer->encoding == ENCODING_BASE64)
        return write_base64(writer, tensor);
    size_t next = 0;
    return has_room(writer, least_nested_length(&tensor->shape)) &&
           write_nested(writer, tensor, 0, &next);
}

// Writes nothing, not even the prefix, if there is no tensor.
static bool write_tensor(const Writer *writer, const char *prefix, const Tensor *tensor) {
    if (!tensor)
        return true;
    Buffer *out = writer->out;
    const Quantisation *quantisation = &tensor->quantisation;
    buffer_append_text(out, prefix);
    buffer_append_text(out, "{");
    write_type(out, tensor);
    if (!write_data(writer, tensor) || !write_tensor(writer, ",\"scale\":", quantisation->scale) ||
        !write_tensor(writer, ",\"zero_point\":", quantisation->zero_point))
        return false;
    if (quantisation->blocked) {
        buffer_append_text(out, ",\"block\":");
        write_sizes(out, quantisation->block, tensor->shape.rank);
    }
    buffer_append_text(out, "}");
    return has_room(writer, 0);
}

static bool refuse(const Writer *writer, size_t max_bytes, Error *error) {
    if (writer->out->failed)
        return fail_out_of_memory(error);
    return fail(error, ERROR_TOO_LARGE, NULL,
                "the answer would take more than %zu bytes; ask for less at a time%s", max_bytes,
                writer->encoding == ENCODING_JSON ? ", or for the base64 encoding" : "");
}

bool reply_write_tensor(Buffer *out, const Tensor *tensor, Encoding encoding, size_t max_bytes,
                        Error *error) {
    Writer writer = {out, encoding, size_add(out->size, max_bytes), .tail = NULL};
    bool done = write_tensor(&writer, "", tensor);
    buffer_append_text(out, "\n");
    return (done && has_room(&writer, 0)) || refuse(&writer, max_bytes, error);
}

// What a .npy file could not hold of the answer, or NULL.
static const char *lost_in_npy(const JobRequest *request) {
    const StepList *list = &request->steps;
    if (request->job.profiles)
        return "a profile";
    if (request->names_outputs)
        return "outputs by name";
    if (request->inputs) {
        const Port *port = request->job.plan->graph->outputs;
        DType dtype = port->value->dtype;
        return port->labels ? "strings" : npy_kind(dtype) ? NULL : dtype_name(dtype);
    }
    for (size_t i = 0; i < list->step_count; i++)
        if (list->steps[i].op == OP_TOP_K)
            return "the indices of top_k";
    ValueType type =
        list->step_count ? list->steps[list->step_count - 1].result : tensor_type(list->input);
    if (type_is_quantised(&type))
        return "a scale or zero point";
    return npy_kind(type.dtype) ? NULL : dtype_name(type.dtype);
}

bool reply_negotiate(JobRequest *request, const char *accept, Error *error) {
    Acceptance acceptance = accept_weigh(accept, NPY_MEDIA_TYPE);
    if (!acceptance.prefers_other)
        return true;
    const char *lost = lost_in_npy(request);
    if (!lost)
        request->encoding = ENCODING_NPY;
    return !lost || acceptance.takes_json ||
           fail(error, ERROR_NOT_ACCEPTABLE, "Accept",
                "a .npy file cannot hold %s; accept application/json too, or ask for a plain "
                "result in a dtype that numpy has",
                lost);
}

// Strings are JSON in every encoding.
static bool write_output(const Writer *writer, const char *prefix, const Job *job, size_t index) {
    const Tensor *tensor = job_output(job, index);
    const Port *labels = job_labels(job, index);
    if (!labels)
        return write_tensor(writer, prefix, tensor);
    Buffer *out = writer->out;
    buffer_printf(out, "%s{\"dtype\":\"string\",\"shape\":", prefix);
    write_sizes(out, tensor->shape.dims, tensor->shape.rank);
    bool done = write_data(&(Writer){out, ENCODING_JSON, writer->limit, NULL, labels}, tensor);
    buffer_append_text(out, "}");
    return done;
}

static bool write_outputs(const Writer *writer, const JobRequest *request) {
    const Job *job = &request->job;
    if (!request->names_outputs)
        return write_output(writer, "{\"result\":", job, STEPS_RESULT) &&
               (request->inputs || write_output(writer, ",\"indices\":", job, STEPS_INDICES));
    ModelPorts outputs = request->model->signature.outputs;
    buffer_append_text(writer->out, "{\"outputs\":{");
    for (size_t i = 0, written = 0; i < outputs.count; i++) {
        if (!request_wants(request, i))
            continue;
        buffer_append(writer->out, ",", written++ > 0);
        buffer_append_json_string(writer->out, outputs.ports[i].name);
        if (!write_output(writer, ":", job, i))
            return false;
    }
    buffer_append_text(writer->out, "}");
    return true;
}

static bool write_job(const Writer *writer, const JobRequest *request) {
    const Job *job = &request->job;
    Buffer *out = writer->out;
    // Growing once is cheaper than starting small.
    size_t payload = base64_length(tensor_bytes(job_output(job, STEPS_RESULT)));
    if (writer->encoding == ENCODING_BASE64 && request_wants(request, STEPS_RESULT) &&
        has_room(writer, payload))
        buffer_reserve(out, payload + 2 * (size_t)TRAILER_SIZE);
    if (!write_outputs(writer, request))
        return false;
    if (job->profiles) {
        buffer_append_text(out, ",\"profile\":");
        plan_write_profile(out, job);
    }
    if (request->revision) {
        buffer_append_text(out, ",\"revision\":");
        buffer_append_json_string(out, request->revision);
    }
    buffer_append_text(out, ",\"device\":");
    buffer_append_json_string(out, DEVICE_NAMES[job->device]);
    buffer_append_text(out, ",\"kernel\":");
    buffer_append_json_string(out, job->kernel);
    buffer_append_text(out, ",\"batch\":{\"requests\":");
    buffer_append_unsigned(out, job->batch_requests);
    buffer_append_text(out, ",\"rows\":");
    buffer_append_unsigned(out, job->batch_rows);
    buffer_append_text(out, "}");
    return has_room(writer, 0);
}

// The timings cover the copying of the tail, yet stand before it, so blanks keep their place.
static bool write_tail(const Writer *writer, Framing *framing) {
    Buffer *out = writer->out;
    framing->timing_at = out->size;
    framing->json_size = round_up(out->size + TIMING_SIZE, TAIL_ALIGNMENT);
    buffer_pad(out, ' ', framing->json_size);
    if (!has_room(writer, writer->tail->size))
        return false;
    tail_write(writer->tail, out);
    return !out->failed;
}

bool reply_write_result(Buffer *out, const JobRequest *request, size_t max_bytes, Framing *framing,
                        Error *error) {
    if (!job_check_labels(&request->job, error))
        return false;
    Tail tail = {0};
    Writer writer = {out, request->encoding, size_add(out->size, max_bytes), .tail = &tail};
    bool done;
    if (request->encoding == ENCODING_NPY) {
        framing->content_type = NPY_MEDIA_TYPE;
        npy_write(out, job_output(&request->job, STEPS_RESULT));
        done = has_room(&writer, 0);
    } else {
        framing->content_type = request->binary ? "application/octet-stream" : NULL;
        done = write_job(&writer, request) && (!request->binary || write_tail(&writer, framing));
    }
    buffer_clear(&tail.parts);
    return done || refuse(&writer, max_bytes, error);
}

enum { PHASES = 5 };

// Writes each phase after its label, to a tenth of a microsecond, in units of `tenths_per_unit`.
static char *write_phases(char *text, const char *const labels[PHASES], const Timing *timing,
                          uint64_t tenths_per_unit) {
    const double phases[PHASES] = {timing->decode_us, timing->queue_us, timing->compute_us,
                                   timing->encode_us, timing->total_us};
    for (int i = 0; i < PHASES; i++) {
        // The bound keeps the text within TIMING_SIZE and SERVER_TIMING_SIZE.
        uint64_t tenths = (uint64_t)llrint(fmin(fmax(phases[i], 0), 1e15) * 10);
        char *point = decimal_write_unsigned(stpcpy(text, labels[i]), tenths / tenths_per_unit);
        // The added unit keeps the fraction's leading zeros, and the point overwrites it.
        text = decimal_write_unsigned(point, tenths % tenths_per_unit + tenths_per_unit);
        *point = '.';
    }
    return text;
}

void reply_write_timing(Buffer *out, const Framing *framing, const Timing *timing) {
    static const char *const LABELS[PHASES] = {
        ",\"timing\":{\"decode_us\":", ",\"queue_us\":", ",\"compute_us\":", ",\"encode_us\":",
        ",\"total_us\":"};
    char text[TRAILER_SIZE];
    size_t length = stpcpy(write_phases(text, LABELS, timing, 10), "}}\n") - text;
    if (framing->timing_at)
        memcpy(out->bytes + framing->timing_at, text, length);
    else if (!framing->content_type)
        buffer_append(out, text, length);
}

void reply_format_server_timing(char text[SERVER_TIMING_SIZE], const Timing *timing) {
    static const char *const LABELS[PHASES] = {
        "decode;dur=", ", queue;dur=", ", compute;dur=", ", encode;dur=", ", total;dur="};
    // The header counts in milliseconds.
    *write_phases(text, LABELS, timing, 10000) = '\0';
}

void reply_write_tensor_summary(Buffer *out, const char *name, const Tensor *tensor) {
    buffer_open_named(out, name);
    buffer_append_text(out, ",");
    write_type(out, tensor);
    buffer_append_text(out, ",\"bytes\":");
    buffer_append_unsigned(out, tensor_whole_bytes(tensor));
    buffer_append_text(out, "}");
}

void reply_write_error(Buffer *out, const Error *error) {
    buffer_append_text(out, "{\"error\":");
    buffer_append_json_string(out, error->message);
    buffer_append_text(out, ",\"code\":");
    buffer_append_json_string(out, error_code_name(error->code));
    if (error->field[0]) {
        buffer_append_text(out, ",\"field\":");
        buffer_append_json_string(out, error->field);
    }
    buffer_append_text(out, "}\n");
}
