// Reads "JSON" or "JSON@TAIL" as each kind of KServe body. The framing must account for every byte,
// and an input sent as bytes must be just those bytes.
#include <stdio.h>
#include <stdlib.h>

#include "proto/kserve/infer_json.h"
#include "proto/kserve/repository.h"
#include "tests/fuzz/support.h"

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

static void check_steps_call(Source sent, JobRequest *request) {
    StepList *list = &request->steps;
    require(DTYPES[list->input->dtype].kserve);
    require(sent.size == 0 || (sent.size == tensor_bytes(list->input) &&
                               memcmp(sent.bytes, list->input->data, sent.size) == 0));
    check_admission(list);
}

// Takes over the model.
static void check_infer(Model *model, Body body, bool raw) {
    Error error = {0};
    JobRequest request = {0};
    Infer infer = {0};
    require(model && request_use_model(&request, model, &error));
    if (accepted((raw ? infer_read_raw : infer_read)(body, &request, &infer, &error) &&
                     infer_choose_outputs(&infer, &request, &error),
                 &error)) {
        require(request.priority >= 1 && request.priority <= LOWEST_PRIORITY);
        size_t outputs = infer_output_count(&infer);
        require(outputs >= 1 && outputs <= model->signature.outputs.count);
        if (request.inputs)
            check_inputs(&request);
        else
            check_steps_call(raw ? (Source){.bytes = body.bytes, .size = body.size} : body.tail,
                             &request);
    }
    infer_clear(&infer);
    request_clear(&request);
    model_release(model);
}

static void check_repository(Body body) {
    Error error = {0};
    accepted(repository_read_index(body, &(bool){false}, &error), &error);
    Load load = {0};
    if (accepted(repository_read_load(body, &load, &error), &error)) {
        require(load.file_count == 0 || load.config.bytes || load.onnx);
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
        check_infer(two_input_model(), body, false);
        check_infer(one_step_model(), body, false);
        check_infer(one_step_model(), body, true);
        check_repository(body);
    } else {
        require(json.size == 0);
    }
    free_source(whole);
}
