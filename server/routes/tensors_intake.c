// Gathers an upload in batches, and has a pool thread write each, so the loop never waits for disk.
#include "server/routes/tensors_intake.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "server/service.h"

enum { HEADER_ROOM = 4096, DATA_ALIGNMENT = 64 };

// An upload holds two batches, which must be a small part of a small limit too.
static size_t batch_bytes(void) {
    enum { SHARE = 128, LEAST = 128 << 10, MOST = 4 << 20 };
    return size_clamp(budget_limit() / SHARE, LEAST, MOST);
}

static int draft_directory(const Exchange *exchange) {
    const Service *service = exchange->context;
    return store_draft_directory(service->store);
}

bool upload_begin(Exchange *exchange, size_t announced, Error *error) {
    TensorUpload *upload = exchange->state;
    upload->announced = announced;
    const char *json_length = exchange_header(exchange, JSON_LENGTH_HEADER);
    upload->json_length = json_length ? strtoull(json_length, NULL, 10) : 0;
    return BUFFERED.begin(exchange, 0, error) &&
           (announced < batch_bytes() ||
            draft_check_room(draft_directory(exchange), announced, error));
}

// numpy aligns its data, but a .safetensors header may have any length.
static size_t choose_lead(FileFormat format, const Buffer *start) {
    uint64_t length;
    memcpy(&length, start->bytes, sizeof length);
    size_t header = format == FILE_SAFETENSORS ? sizeof length + le64toh(length) : 0;
    return HEADER_ROOM - header % DATA_ALIGNMENT;
}

static bool spill(Exchange *exchange, Buffer *bytes, Error *error) {
    TensorUpload *upload = exchange->state;
    if (!upload->draft.is_open) {
        if (!draft_open(&upload->draft, draft_directory(exchange), error))
            return false;
        upload->draft.size = upload->lead = choose_lead(upload->format, bytes);
    }
    bool written = draft_write(&upload->draft, bytes->bytes, bytes->size, error);
    bytes->size = 0;
    return written;
}

static void write_batch(Exchange *exchange) {
    TensorUpload *upload = exchange->state;
    if (spill(exchange, &upload->batch, &upload->error))
        return;
    error_blame_storage(&upload->error);
    upload_clear(upload); // gives the room back while the rest is discarded
}

static void on_written(Exchange *exchange) {
    TensorUpload *upload = exchange->state;
    upload->writing = false;
    if (!exchange->error.code)
        exchange->error = upload->error;
}

static bool sniff(Exchange *exchange, Error *error) {
    TensorUpload *upload = exchange->state;
    upload->sniffed = true;
    size_t size =
        size_min(exchange->body.size, upload->json_length ? upload->json_length : SIZE_MAX);
    return (upload->sniff ? upload->sniff : sniff_format)(exchange->body.bytes, size,
                                                          &upload->format, error);
}

static bool take(Exchange *exchange, const char *bytes, size_t size, Error *error) {
    TensorUpload *upload = exchange->state;
    if (!upload->sniffed) {
        size_t head = size_min(size, SNIFF_BYTES - exchange->body.size);
        buffer_append(&exchange->body, bytes, head);
        if (exchange->body.size < SNIFF_BYTES)
            return !exchange->body.failed || fail_out_of_memory(error);
        bytes += head;
        size -= head;
        if (!sniff(exchange, error))
            return false;
        if (upload->format == FILE_JSON && !buffer_expect(&exchange->body, upload->announced))
            return fail_out_of_memory(error);
    }
    buffer_append(&exchange->body, bytes, size);
    if (exchange->body.failed)
        return fail_out_of_memory(error);
    if (upload->format != FILE_JSON && exchange->body.size >= batch_bytes() && !upload->writing) {
        Buffer spare = upload->batch;
        upload->batch = exchange->body;
        exchange->body = spare;
        upload->writing = true;
        exchange_pause(exchange, write_batch, on_written);
    }
    return true;
}

bool upload_take(Exchange *exchange, const char *bytes, size_t size, Error *error) {
    if (take(exchange, bytes, size, error))
        return true;
    // A file on its way to the disk needs only its batches, whose room other requests must have.
    const TensorUpload *upload = exchange->state;
    if (upload->format == FILE_JSON || draft_directory(exchange) == IN_MEMORY)
        error_blame_storage(error);
    return false;
}

bool upload_open(Exchange *exchange, Source *file, Error *error) {
    TensorUpload *upload = exchange->state;
    *file = (Source){.bytes = exchange->body.bytes, .size = exchange->body.size};
    if (!upload->draft.is_open)
        return upload->sniffed || sniff(exchange, error);
    if (!spill(exchange, &exchange->body, error) ||
        !draft_map(&upload->draft, &upload->mapping, error))
        return false;
    upload->mapping.bytes += upload->lead;
    upload->mapping.size -= upload->lead;
    *file = upload->mapping;
    return true;
}

void upload_clear(TensorUpload *upload) {
    mapping_close(&upload->mapping);
    draft_close(&upload->draft);
    buffer_clear(&upload->batch);
}
