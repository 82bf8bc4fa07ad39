// The life of a tensor.
#include "compute/tensor/tensor.h"

#include "compute/base/memory.h"
#include "compute/tensor/quantisation.h"

Tensor *tensor_wrap(DType dtype, const Shape *shape, void *data, void (*release)(void *),
                    void *owner, Error *error) {
    Tensor *tensor = memory_alloc(sizeof *tensor);
    if (!tensor) {
        if (release)
            release(owner);
        error_set_out_of_memory(error);
        return NULL;
    }
    *tensor = (Tensor){.dtype = dtype,
                       .shape = *shape,
                       .data = data,
                       .references = 1,
                       .release_data = release,
                       .data_owner = owner};
    for (int axis = 0; axis < MAX_RANK; axis++)
        tensor->quantisation.block[axis] = 1;
    return tensor;
}

Tensor *tensor_create(DType dtype, const Shape *shape, Error *error) {
    if (!shape_is_addressable(shape)) {
        error_set(error, ERROR_TOO_LARGE, NULL, "a tensor of shape %s is too large to address",
                  shape_text(shape).text);
        return NULL;
    }
    size_t bytes = dtype_bytes(dtype, shape_count(shape));
    uint8_t *data = memory_alloc(bytes);
    if (!data) {
        error_set_out_of_memory(error);
        return NULL;
    }
    if (bytes && dtype_bits(dtype) < 8)
        data[bytes - 1] = 0;
    return tensor_wrap(dtype, shape, data, memory_free, data, error);
}

static void release_viewed(void *tensor) {
    tensor_release(tensor);
}

Tensor *tensor_reshape(Tensor *tensor, const Shape *shape, Error *error) {
    Tensor *view = tensor_wrap(tensor->dtype, shape, tensor->data, release_viewed,
                               tensor_retain(tensor), error);
    if (view)
        view->mapped = tensor->mapped;
    return view;
}

Tensor *tensor_retain(Tensor *tensor) {
    if (tensor)
        atomic_fetch_add_explicit(&tensor->references, 1, memory_order_relaxed);
    return tensor;
}

void tensor_forget_bare(Tensor *tensor) {
    tensor_release(tensor->as_fp64);
    memory_free(tensor->excess);
    tensor->as_fp64 = NULL;
    tensor->excess = NULL;
}

void tensor_release(Tensor *tensor) {
    if (!tensor || atomic_fetch_sub_explicit(&tensor->references, 1, memory_order_acq_rel) != 1)
        return;
    for (Derived *form = tensor->derived, *next; form; form = next) {
        next = form->next;
        form->destroy(form);
    }
    quantisation_clear(&tensor->quantisation);
    tensor_forget_bare(tensor);
    tensor_release(tensor->origin);
    if (tensor->release_data)
        tensor->release_data(tensor->data_owner);
    memory_free(tensor);
}

size_t tensor_bytes(const Tensor *tensor) {
    return dtype_bytes(tensor->dtype, shape_count(&tensor->shape));
}

size_t tensor_whole_bytes(const Tensor *tensor) {
    return tensor ? tensor_bytes(tensor) + tensor_whole_bytes(tensor->quantisation.scale) +
                        tensor_whole_bytes(tensor->quantisation.zero_point)
                  : 0;
}

void tensor_strides(const Tensor *tensor, size_t strides[MAX_RANK]) {
    size_t stride = 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0; stride *= tensor->shape.dims[axis--])
        strides[axis] = tensor->strides ? tensor->strides[axis] : stride;
}
