// libFuzzer's entry point, and the properties that hold for every parser.
#include "tests/fuzz/support.h"

#include <stdio.h>
#include <stdlib.h>

#include "compute/base/memory.h"
#include "compute/run/measure.h"
#include "compute/steps/lower.h"
#include "proto/model/of_onnx.h"
#include "proto/model/of_steps.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    size_t used = budget_used();
    fuzz_one(&(Source){.bytes = (const char *)bytes, .size = size});
    require(budget_used() == used);
    return 0;
}

void fuzz_fail(const char *file, int line, const char *property) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

bool accepted(bool done, Error *error) {
    require(done == (error->code == ERROR_NONE));
    require(done || *error->message);
    // Inputs are small, so only a size that was claimed and believed can use up the memory.
    require(error->code != ERROR_OUT_OF_MEMORY && error->code != ERROR_INTERNAL);
    *error = (Error){0};
    return done;
}

bool split_input(const Source *input, Source *head, Source *tail) {
    const char *mark = memchr(input->bytes, '@', input->size);
    *head = *input;
    *tail = (Source){0};
    if (!mark)
        return false;
    head->size = mark - input->bytes;
    *tail = (Source){.bytes = mark + 1, .size = input->size - head->size - 1};
    return true;
}

Source take_source(Buffer *buffer) {
    char *bytes = malloc(buffer->size);
    require(bytes && !buffer->failed);
    Source source = {.bytes = bytes, .size = buffer->size};
    if (source.size > 0)
        memcpy(bytes, buffer->bytes, source.size);
    buffer_clear(buffer);
    return source;
}

void free_source(Source source) {
    free((void *)source.bytes);
}

bool same_tensor(const Tensor *a, const Tensor *b) {
    if (!a || !b)
        return a == b;
    const Quantisation *left = &a->quantisation, *right = &b->quantisation;
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->data, b->data, tensor_bytes(a)) == 0 &&
           same_tensor(left->scale, right->scale) &&
           same_tensor(left->zero_point, right->zero_point) &&
           memcmp(left->block, right->block, a->shape.rank * sizeof *left->block) == 0;
}

static void check_steps(const StepList *list) {
    require(list->step_count > 0);
    for (int i = 0; i < (int)list->step_count; i++) {
        const Step *step = &list->steps[i];
        const ValueType *result = &step->result;
        require(step->source <= i && step->operand.value <= i && step->addend.value <= i);
        require(result->dtype != DTYPE_NONE && shape_is_addressable(&result->shape));
    }
}

void check_admission(StepList *list) {
    Error error = {0};
    Job job = {0};
    if (accepted(steps_lower(list, &job, &error) && job_measure(&job, FUZZ_MAX_RESULT, &error),
                 &error)) {
        check_steps(list);
        for (size_t slot = 0; slot < job.plan->slot_count; slot++)
            require(job.slot_offsets[slot] <= FUZZ_MAX_RESULT);
    }
    job_clear(&job);
}

Model *two_input_model(void) {
    static const char BYTES[] = "\10\12\72q"                      // version, and the graph
                                "\12\15\12\1a\22\1y\42\3Neg\72\0" // y = Neg(a)
                                "\12\15\12\1b\22\1z\42\3Abs\72\0" // z = Abs(b)
                                "\22\1g"                          // its name
                                "Z\24\12\1a\22\17\12\15\10\1\22\11\12\3\22\1n\12\2\10\2" // input a
                                "Z\20\12\1b\22\13\12\11\10\7\22\5\12\3\22\1n"            // input b
                                "b\24\12\1y\22\17\12\15\10\1\22\11\12\3\22\1n\12\2\10\2" // output y
                                "b\20\12\1z\22\13\12\11\10\7\22\5\12\3\22\1n"            // output z
                                "B\4\12\0\20\25";                                        // opset 21
    OnnxSource source = {.file = {.bytes = BYTES, .size = sizeof BYTES - 1}};
    Model *model = model_read_onnx("onnx", &source, NULL, &(Error){0});
    require(model);
    return model;
}

Model *one_step_model(void) {
    static const char TEXT[] = "{\"input\":{\"dtype\":\"fp16\"},\"steps\":[{\"op\":\"relu\"}]}";
    return model_read("m", (Body){.bytes = TEXT, .size = sizeof TEXT - 1}, &(Catalog){0},
                      &(Error){0});
}

void check_inputs(const JobRequest *request) {
    const Tensor *a = request->inputs[0], *b = request->inputs[1];
    require(a && a->dtype == DTYPE_FP32 && a->shape.rank == 2 && a->shape.dims[1] == 2);
    require(b && b->dtype == DTYPE_INT64 && b->shape.rank == 1);
}
