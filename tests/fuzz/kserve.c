// Reads "JSON" or "JSON@TAIL" as each kind of KServe body. The framing must account for every byte,
// and an input sent as bytes must be just those bytes.
#include <stdio.h>
#include <stdlib.h>

#include "proto/kserve/infer.h"
#include "proto/kserve/repository.h"
#include "tests/fuzz/support.h"

static const Signature SIGNATURE = {"input", DTYPE_FP16, .input_shape = {2, {ANY_SIZE, 2}}};

static bool split(const Source *whole, const char *json_length, Body *body) {
    Error error = {0};
    if (!accepted(binary_split(whole, json_length, body, &error), &error))
        return false;
    require(body->bytes == whole->bytes && body->size + body->tail.size == whole->size);
    require(json_length ? (double)body->size == strtod(json_length, NULL) &&
                              body->tail.bytes == body->bytes + body->size
                        : !body->tail.bytes);
    return true;
}

static void check_infer(Body body, bool raw) {
    Error error = {0};
    JobRequest request = {0};
    StepList *list = &request.steps;
    Infer infer = {0};
    if (accepted((raw ? infer_read_raw : infer_read)(body, &SIGNATURE, &request, &infer, &error),
                 &error)) {
        Source sent = raw ? (Source){.bytes = body.bytes, .size = body.size} : body.tail;
        require(DTYPES[program->input->dtype].kserve);
        require(sent.size == 0 || (sent.size == tensor_bytes(list->input) &&
                                   memcmp(sent.bytes, list->input->data, sent.size) == 0));
        require(request.priority >= 1 && request.priority <= LOWEST_PRIORITY);
        if (accepted(infer_choose_outputs(&infer, &request, &error), &error)) {
            require(infer.output_count == 1 && infer.outputs[0].kind == OUTPUT_VALUES);
            check_admission(list);
        }
    }
    infer_clear(&infer);
    steps_clear(list);
}

static void check_repository(Body body) {
    Error error = {0};
    accepted(repository_read_index(body, &(bool){false}, &error), &error);
    Load load = {0};
    if (accepted(repository_read_load(body, &load, &error), &error)) {
        require(load.file_count == 0 || load.config.bytes);
        size_t decoded = load.config.size;
        for (size_t i = 0; i < load.file_count; i++)
            decoded += load.files[i].contents.size;
        require(decoded <= body.size);
    }
    repository_load_clear(&load);
}

void fuzz_one(const Source *input) {
    Source json, tail;
    bool binary = split_input(input, &json, &tail);
    Buffer out = {0};
    buffer_append(&out, json.bytes, json.size);
    buffer_append(&out, tail.bytes, tail.size);
    Source whole = take_source(&out);

    // The tail also serves as a value of the header.
    char length[32];
    Body body;
    snprintf(length, sizeof length, "%.*s", (int)tail.size, binary ? tail.bytes : "");
    split(&whole, length, &body);

    snprintf(length, sizeof length, "%zu", json.size);
    if (split(&whole, binary ? length : NULL, &body)) {
        check_infer(body, false);
        check_infer(body, true);
        check_repository(body);
    } else {
        require(json.size == 0);
    }
    free_source(whole);
}
