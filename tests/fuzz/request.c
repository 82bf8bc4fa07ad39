// Reads "JSON" or "JSON@TAIL" as each kind of /v1 body. Jobs go on to admission; tensors and models
// must read back from what gemmd writes for them.
#include "proto/model/of_steps.h"
#include "proto/v1/reply.h"
#include "tests/fuzz/support.h"

static Body body_of(Source source) {
    return (Body){.bytes = source.bytes, .size = source.size};
}

static Body literal(const char *text) {
    return (Body){.bytes = text, .size = strlen(text)};
}

static Tensor *find_tensor(void *context, const char *name) {
    const char *text = *name == 'w'   ? "{\"dtype\":\"fp16\",\"data\":[[1,2],[3,4]]}"
                       : *name == 'q' ? "{\"dtype\":\"int4\",\"data\":[[1,2],[3,4]],\"scale\":2}"
                                      : NULL;
    return text ? request_read_tensor(literal(text), context, &(Error){0}) : NULL;
}

static const Catalog TENSORS = {.find_tensor = find_tensor};

static Model *find_model(void *models, const char *name, Error *error) {
    (void)models;
    if (*name == 'o')
        return two_input_model();
    const char *text = "{\"steps\":[{\"op\":\"matmul\",\"b\":{\"ref\":\"w\"},\"as\":\"y\"},"
                       "{\"op\":\"top_k\",\"k\":1}],\"to\":\"fp16\"}";
    return model_read(name, literal(text), &TENSORS, error);
}

static void check_job(JobKind kind, Body body) {
    static const Catalog CATALOG = {.find_tensor = find_tensor, .find_model = find_model};
    Error error = {0};
    JobRequest request = {0};
    if (accepted(request_read_job(kind, body, &CATALOG, &request, &error), &error)) {
        require(request.priority >= 1 && request.priority <= LOWEST_PRIORITY);
        if (request.inputs) {
            check_inputs(&request);
        } else {
            require(request.steps.input && request.steps.step_count <= MAX_STEPS);
            check_admission(&request.steps);
        }
    }
    request_clear(&request);
}

static Source write_tensor(const Tensor *tensor, Encoding encoding) {
    Buffer out = {0};
    Error error = {0};
    if (!accepted(reply_write_tensor(&out, tensor, encoding, FUZZ_MAX_RESULT, &error), &error))
        out.size = 0;
    return take_source(&out);
}

// Numbers lose the payload of a NaN, so for them it is the text that must come back.
static void check_round_trip(const Tensor *tensor, Encoding encoding) {
    Source text = write_tensor(tensor, encoding);
    if (text.size > 0) {
        Tensor *copy = request_read_tensor(body_of(text), NULL, &(Error){0});
        require(copy && (encoding == ENCODING_JSON || same_tensor(tensor, copy)));
        Source again = write_tensor(copy, encoding);
        require(again.size == text.size && memcmp(again.bytes, text.bytes, text.size) == 0);
        free_source(again);
        tensor_release(copy);
    }
    free_source(text);
}

static void check_tensor(Body body) {
    Error error = {0};
    Tensor *tensor = request_read_tensor(body, &TENSORS, &error);
    if (!accepted(tensor, &error))
        return;
    check_round_trip(tensor, ENCODING_BASE64);
    check_round_trip(tensor, ENCODING_JSON);
    tensor_release(tensor);
}

static void check_model(Body body) {
    Error error = {0};
    Model *model = model_read("m", body, &TENSORS, &error);
    if (!accepted(model, &error))
        return;
    // The catalog's tensors are new at every lookup, so following binds them all again.
    Model *others[] = {model_read("m", model->text, &TENSORS, &error),
                       model_follow(model, &TENSORS, &error)};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        require(others[i] && others[i]->text.size == model->text.size);
        const ModelPort *again = others[i]->signature.outputs.ports;
        const ModelPort *first = model->signature.outputs.ports;
        require(again->dtype == first->dtype && shape_equal(&again->shape, &first->shape));
        model_release(others[i]);
    }
    model_release(model);
}

void fuzz_one(const Source *input) {
    Source head, tail;
    split_input(input, &head, &tail);
    Body body = body_of(head);
    check_model(body);
    body.tail = tail;
    check_tensor(body);
    for (JobKind kind = JOB_MATMUL; kind <= JOB_RUN; kind++)
        check_job(kind, body);
}
