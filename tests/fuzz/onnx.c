// Reads an ONNX file, and runs it if it is small. What it gives must be what its ports promise.
//
// The input is a whole file, or "SKETCH@DAMAGE", where each three bytes of the damage are a place
// in the sketched file and a byte to put there.
#include "proto/onnx/onnx.h"

#include "compute/run/engine.h"
#include "compute/tensor/number.h"
#include "tests/fuzz/onnx_sketch.h"
#include "tests/fuzz/support.h"

enum { MOST_INPUT_VALUES = 4096, MOST_MICROSECONDS = 2000 };

static Engine *engine;

// Before the first input, so that its memory counts against none.
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    Error error;
    engine = engine_create(&(EngineOptions){.threads = 1, .device = DEVICE_CPU}, &error);
    require(engine);
    return 0;
}

static bool open_data(void *context, const char *name, OnnxBytes *file, Error *error) {
    static const char DATA[64] = "the bytes of the one external file";
    (void)context, (void)error;
    require(*name != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../"));
    *file = (OnnxBytes){DATA, sizeof DATA, false};
    return true;
}

static Source make_file(const Source *input) {
    Buffer file = {0};
    Source sketch, damage;
    split_input(input, &sketch, &damage);
    if (onnx_is_model(input->bytes, input->size)) {
        buffer_append(&file, input->bytes, input->size);
        return take_source(&file);
    }
    onnx_sketch(&file, sketch.bytes, sketch.size);
    const uint8_t *bytes = (const uint8_t *)damage.bytes;
    for (size_t i = 0; i + 3 <= damage.size; i += 3)
        file.bytes[(bytes[i] << 8 | bytes[i + 1]) % file.size] = (char)bytes[i + 2];
    return take_source(&file);
}

// An open size is 0 for the name "z", and else from 1 to 5 by its first letter. NULL if too large.
static Tensor *make_input(const OnnxPort *port) {
    Shape shape = {.rank = port->rank == ONNX_OPEN ? 0 : port->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        uint8_t letter = port->size_names[axis] ? *port->size_names[axis] : 'b';
        shape.dims[axis] = port->sizes[axis] != ONNX_OPEN ? port->sizes[axis]
                           : letter == 'z'                ? 0
                                                          : (letter + 3) % 5 + 1;
    }
    if (!shape_is_addressable(&shape) || shape_count(&shape) > MOST_INPUT_VALUES)
        return NULL;
    Tensor *tensor = tensor_create(port->dtype, &shape, &(Error){0});
    for (size_t i = 0; i < shape_count(&shape); i++)
        code_store(port->dtype, tensor->data, i, code_from_double(port->dtype, (i + 1) % 3));
    return tensor;
}

static void check_output(const OnnxPort *port, const Tensor *tensor) {
    require(tensor->dtype == port->dtype && tensor->shape.rank == port->rank);
    for (int axis = 0; axis < port->rank; axis++)
        require(port->sizes[axis] == ONNX_OPEN ||
                (size_t)port->sizes[axis] == tensor->shape.dims[axis]);
    for (size_t i = 0; port->labels && i < shape_count(&tensor->shape); i++)
        require(code_load(port->dtype, tensor->data, i) < port->label_count);
}

static void run(const OnnxModel *model, Tensor **inputs) {
    Error error = {0};
    Job job = {0};
    Plan *plan = onnx_plan(model, inputs, &error);
    if (!accepted(plan, &error))
        return;
    require(job_start(&job, plan, &error));
    for (size_t i = 0; i < model->input_count; i++)
        job.inputs[i] = tensor_retain(inputs[i]);
    if (accepted(engine_admit(engine, &job, FUZZ_MAX_RESULT, &error), &error) &&
        job.cost.microseconds < MOST_MICROSECONDS && accepted(engine_run(engine, &job), &job.error))
        for (size_t i = 0; model->plan && i < model->output_count; i++)
            check_output(&model->outputs[i], job.outputs[i]);
    job_clear(&job);
    plan_release(plan);
}

void fuzz_one(const Source *input) {
    Error error = {0};
    Source file = make_file(input);
    OnnxSource source = {
        {file.bytes, file.size, false}, open_data, .max_value_bytes = FUZZ_MAX_RESULT};
    OnnxModel *model = onnx_read(&source, &error);
    free_source(file);
    if (!accepted(model, &error))
        return;
    Tensor *inputs[8];
    size_t made = 0;
    while (made < size_min(model->input_count, COUNT_OF(inputs)) &&
           (inputs[made] = make_input(&model->inputs[made])))
        made++;
    if (made == model->input_count)
        run(model, inputs);
    while (made > 0)
        tensor_release(inputs[--made]);
    onnx_release(model);
}
