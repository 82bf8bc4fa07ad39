// Reads the lists in which ai.onnx.ml keeps a model's parameters, whatever their type.
#include <math.h>
#include <string.h>

#include "compute/tensor/number.h"
#include "proto/onnx/ml.h"

Numbers ml_floats(const Lowering *node, const char *name) {
    Floats list = floats_attribute(node, name);
    return (Numbers){name, DTYPE_FP32, list.at, list.count};
}

Numbers ml_integers(const Lowering *node, const char *name) {
    Integers list = integers_attribute(node, name);
    return (Numbers){name, DTYPE_INT64, list.at, list.count};
}

Numbers ml_tensor(const Lowering *node, const char *name) {
    const Tensor *tensor = tensor_attribute(node, name, NULL);
    return tensor ? (Numbers){name, tensor->dtype, tensor->data, shape_count(&tensor->shape)}
                  : (Numbers){name, DTYPE_FP32, NULL, 0};
}

Numbers ml_either(const Lowering *node, Numbers one, Numbers other) {
    if (one.count && other.count)
        refuse(node, "it has both %s and %s", one.name, other.name);
    return other.count ? other : one;
}

Numbers ml_counted(const Lowering *node, Numbers numbers, size_t count, const char *each) {
    if (numbers.count != count)
        refuse(node, "%s has %zu entries, and needs one for each %s: %zu", numbers.name,
               numbers.count, each, count);
    return numbers;
}

double ml_number(const Numbers *numbers, size_t index) {
    return code_to_double(numbers->dtype, code_load(numbers->dtype, numbers->data, index));
}

size_t ml_index(const Lowering *node, const Numbers *numbers, size_t index, size_t count) {
    double number = ml_number(numbers, index);
    if (!(number >= 0 && number < (double)count && number == floor(number)))
        refuse(node, "%s[%zu] is %.17g, and must be a whole number from 0 to below %zu",
               numbers->name, index, number, count);
    return (size_t)number;
}

Value *ml_vector(const Lowering *node, Numbers numbers, DType dtype) {
    Value *vector = graph_new_constant(node->graph, numbers.dtype, &(Shape){1, {numbers.count}});
    if (numbers.count)
        memcpy(vector->constant->data, numbers.data, tensor_bytes(vector->constant));
    return graph_cast(node->graph, vector, dtype);
}

Value *ml_matrix(const Lowering *node, Numbers numbers, DType dtype, size_t rows) {
    if (!rows || !numbers.count || numbers.count % rows)
        refuse(node, "%s has %zu entries, which do not make %zu rows", numbers.name, numbers.count,
               rows);
    return graph_reshape(node->graph, ml_vector(node, numbers, dtype),
                         &(Dims){2, {(Dim)rows, (Dim)(numbers.count / rows)}});
}

Value *ml_rows(const Lowering *node, DType dtype) {
    require_rank(node, 0, 1, 2);
    Value *x = graph_cast(node->graph, node->inputs[0], dtype);
    return x->dims.rank == 2 ? x : graph_reshape(node->graph, x, &(Dims){2, {1, x->dims.at[0]}});
}
