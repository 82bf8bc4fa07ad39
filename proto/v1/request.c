// Reads jobs. Their three kinds are three ways to write a list, and differ by a row of a table.
#include "proto/v1/request.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "proto/model/model.h"
#include "proto/v1/ports.h"
#include "proto/v1/steps.h"
#include "proto/v1/tensors.h"

// About 31 years, which still fits 64 bits as nanoseconds.
static const int64_t MAX_TIMEOUT_MS = 1000000000000;

static const char *const ENCODING_NAMES[] = {
    [ENCODING_BASE64] = "base64", [ENCODING_JSON] = "json"};

#define JOB_KEYS                                                                                   \
    (KEY(TO) | KEY(ENCODING) | KEY(PRECISION) | KEY(DEVICE) | KEY(TIMEOUT_MS) | KEY(PRIORITY) |    \
     KEY(PROFILE))

#define PORT_KEYS (KEY(INPUTS) | KEY(OUTPUTS))

static const struct {
    Key input;
    const char *input_field;
    KeySet required, optional;
} KINDS[] = {
    [JOB_MATMUL] = {KEY_A, "a", KEY(A) | KEY(B), MATMUL_KEYS | KEY(TRANS_A) | KEY(STEPS)},
    [JOB_CAST] = {KEY_X, "x", KEY(X) | KEY(TO), 0},
    [JOB_RUN] = {KEY_X, "x", 0, KEY(X) | KEY(MODEL) | KEY(TOP_K) | KEY(STEPS) | PORT_KEYS},
};

static bool read_model(const Members *members, JobRequest *request) {
    const JsonReader *reader = members->object->reader;
    const char *name = NULL;
    if (!field_read_string(member(members, KEY_MODEL), &name))
        return false;
    Model *model = reader->catalog->find_model(reader->catalog->models, name, reader->error);
    bool done = model && request_use_model(request, model, reader->error);
    model_release(model);
    return done && read_ports(members, request);
}

static bool read_own_input(JobKind kind, const Members *members, StepList *list) {
    list->input_field = KINDS[kind].input_field;
    return members_forbid(members, PORT_KEYS,
                          "needs \"model\" beside it; a list of steps takes its input as \"x\"") &&
           read_tensor(member(members, KINDS[kind].input), DTYPE_NONE, &list->input) &&
           (kind != JOB_MATMUL || read_step(members, OP_MATMUL, list)) &&
           (kind != JOB_RUN || members->present & KEY(STEPS) ||
            fail(members->object->reader->error, ERROR_MISSING_FIELD, "steps",
                 "steps is required, unless \"model\" names a stored model"));
}

static bool read_further_steps(const Members *members, JobRequest *request) {
    StepList *list = &request->steps;
    if (request->inputs && !members_forbid(members, KEY(TOP_K) | KEY(STEPS) | KEY(TO),
                                           "goes only with a list of steps, and this model is "
                                           "from a file; put it in the model, or in a second job"))
        return false;
    // Further steps would leave the model's names on other values.
    if (request->names_outputs &&
        !members_forbid(members, KEY(STEPS), "goes with \"x\", not with \"inputs\" or \"outputs\""))
        return false;
    bool done = read_top_k_override(member(members, KEY_TOP_K), list) &&
                read_steps(member(members, KEY_STEPS), list) && read_list_options(members, list);
    request->job.precision = list->precision;
    request->has_precision = members->present & KEY(PRECISION);
    return done;
}

static bool read_work(JobKind kind, const Members *members, JobRequest *request) {
    return (members->present & KEY(MODEL) ? read_model(members, request)
                                          : read_own_input(kind, members, &request->steps)) &&
           read_further_steps(members, request);
}

static bool read_options(JobKind kind, const Members *members, JobRequest *request) {
    Field input =
        request->model ? first_input(members, request) : *member(members, KINDS[kind].input);
    bool numbers = !input.value || came_as_numbers(&input, *request_input(request, 0));
    request->binary = members->object->reader->tail.bytes;
    int encoding = request->binary ? ENCODING_BINARY : numbers ? ENCODING_JSON : ENCODING_BASE64;
    int device = DEVICE_AUTO;
    if (!field_read_bool(member(members, KEY_PROFILE), &request->job.profiles) ||
        !field_read_choice(member(members, KEY_ENCODING), ENCODING_NAMES, COUNT_OF(ENCODING_NAMES),
                           &encoding) ||
        !field_read_choice(member(members, KEY_DEVICE), DEVICE_NAMES, DEVICE_COUNT, &device))
        return false;
    request->encoding = encoding;
    request->job.device = device;
    return true;
}

// Comes before the tensors, so that the reading of those obeys it.
static bool read_schedule(const Members *members, JobRequest *request) {
    int64_t timeout_ms = DEFAULT_TIMEOUT_MS;
    int64_t priority = DEFAULT_PRIORITY;
    if (!field_read_integer(member(members, KEY_TIMEOUT_MS), 0, MAX_TIMEOUT_MS, &timeout_ms) ||
        !field_read_integer(member(members, KEY_PRIORITY), 1, LOWEST_PRIORITY, &priority))
        return false;
    request->timeout_us = timeout_ms * 1000;
    request->priority = (int)priority;
    pace_rank(request->priority, request->timeout_us);
    return true;
}

static bool read_job(const JsonReader *reader, JobKind kind, JobRequest *request) {
    Field root = field_root(reader);
    Members members;
    return members_read(&root, KINDS[kind].required | KINDS[kind].optional | JOB_KEYS, &members) &&
           members_require(&members, KINDS[kind].required) &&
           (kind != JOB_RUN || members.present & KEY(INPUTS) ||
            members_require(&members, KEY(X))) &&
           read_schedule(&members, request) && read_work(kind, &members, request) &&
           read_options(kind, &members, request);
}

bool request_read_job(JobKind kind, Body body, const Catalog *catalog, JobRequest *request,
                      Error *error) {
    JsonReader reader = {
        .catalog = catalog, .tail = body.tail, .tail_copied = &(size_t){0}, .error = error};
    bool done = document_parse(&reader.document, body.bytes, body.size, error) &&
                read_job(&reader, kind, request);
    document_clear(&reader.document);
    return done;
}

bool request_use_model(JobRequest *request, Model *model, Error *error) {
    request->model = model_retain(model);
    if (model->steps)
        return steps_append(&request->steps, model->steps, "model", error);
    request->inputs = memory_alloc_zeroed(model->signature.inputs.count * sizeof(Tensor *));
    return request->inputs || fail_out_of_memory(error);
}

bool request_admit(const Engine *engine, JobRequest *request, size_t max_result, Error *error) {
    const Model *model = request->model;
    Job *job = &request->job;
    if (!model)
        return job->plan ? engine_admit(engine, job, max_result, error)
                         : steps_admit(engine, &request->steps, job, max_result, error);
    return engine_check_device(engine, job->device, error) &&
           (job->plan || model->methods->start(model, request, error)) &&
           (request->texts.inputs ||
            model_admit(model, request->has_precision, engine, job, max_result, error));
}

void request_clear(JobRequest *request) {
    for (size_t i = 0; request->inputs && i < request->model->signature.inputs.count; i++)
        tensor_release(request->inputs[i]);
    memory_free(request->inputs);
    memory_free(request->wanted);
    pool_free(&request->texts.pool);
    request->texts = (RequestTexts){0};
    steps_clear(&request->steps);
    job_clear(&request->job);
    model_release(request->model);
    request->model = NULL;
    request->inputs = NULL;
    request->wanted = NULL;
}

// Replaces a tensor that others may hold by one with bytes of its own.
static bool unshare(Tensor **tensor, Error *error) {
    Tensor *shared = *tensor;
    Tensor *copy = tensor_create(shared->dtype, &shared->shape, error);
    if (!copy)
        return false;
    memcpy(copy->data, shared->data, tensor_bytes(shared));
    copy->quantisation = quantisation_share(&shared->quantisation);
    copy->as_fp64 = tensor_retain(shared->as_fp64);
    tensor_release(shared);
    *tensor = copy;
    return true;
}

static bool read_own_tensor(const JsonReader *reader, Tensor **tensor) {
    Field root = field_root(reader);
    return read_tensor(&root, DTYPE_NONE, tensor) && *tensor &&
           (!field_member(&root, "ref").value || unshare(tensor, reader->error));
}

Tensor *request_read_tensor(Body body, const Catalog *catalog, Error *error) {
    JsonReader reader = {
        .catalog = catalog, .tail = body.tail, .tail_copied = &(size_t){0}, .error = error};
    Tensor *tensor = NULL;
    bool done = document_parse(&reader.document, body.bytes, body.size, error) &&
                read_own_tensor(&reader, &tensor);
    document_clear(&reader.document);
    if (done)
        return tensor;
    tensor_release(tensor);
    return NULL;
}
