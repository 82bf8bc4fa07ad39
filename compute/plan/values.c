// Keeps each value only until the stage of its last reader has ended.
#include "compute/plan/values.h"

#include "compute/base/memory.h"

Tensor **values_create(const Program *program) {
    Tensor **values = memory_alloc_zeroed((program->step_count + 1) * sizeof(Tensor *));
    if (values)
        values[0] = tensor_retain(program->input);
    return values;
}

void values_destroy(Tensor **values, const Program *program) {
    for (size_t i = 0; values && i <= program->step_count; i++)
        tensor_release(values[i]);
    memory_free(values);
}

const Step *values_advance(Tensor **values, const Program *program, const Step *last,
                           Tensor *result) {
    int next = (int)(last - program->steps) + 1;
    values[next] = result;
    for (int value = 1; value <= next; value++) {
        if (program->steps[value - 1].last_reader < next) {
            tensor_release(values[value]);
            values[value] = NULL;
        }
    }
    return next < (int)program->step_count ? last + 1 : NULL;
}
