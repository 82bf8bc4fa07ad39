// The versions of a tensor that grows share one mirror, so an append uploads only its own rows.
#include "compute/gpu/mirror.h"

#include <stdlib.h>

#include "compute/gpu/gpu.h"

typedef struct {
    Derived link;
    char *data;
    size_t capacity;
    size_t bits; // that are uploaded; the next version may add to the last byte
} Mirror;

static void destroy(Derived *link) {
    gpu->free(((Mirror *)link)->data);
    free(link);
}

// The list of forms is the one part of a shared tensor that the compute thread may change.
static Tensor *owner_of(const Tensor *tensor) {
    return tensor->origin ? tensor->origin : (Tensor *)tensor;
}

static Mirror *find(const Tensor *tensor) {
    Derived *link = owner_of(tensor)->derived;
    while (link && link->destroy != destroy)
        link = link->next;
    return (Mirror *)link;
}

static Mirror *attach(const Tensor *tensor) {
    Tensor *owner = owner_of(tensor);
    Mirror *mirror = malloc(sizeof *mirror);
    if (mirror) {
        *mirror = (Mirror){.link = {owner->derived, destroy}};
        owner->derived = &mirror->link;
    }
    return mirror;
}

static size_t tensor_bits(const Tensor *tensor) {
    return shape_count(&tensor->shape) * dtype_bits(tensor->dtype);
}

Tensor *mirror_create(DType dtype, const Shape *shape) {
    Error error = {0};
    Tensor *tensor = tensor_wrap(dtype, shape, NULL, NULL, NULL, &error);
    Mirror *mirror = tensor ? attach(tensor) : NULL;
    if (mirror) {
        mirror->bits = tensor_bits(tensor);
        mirror->capacity = tensor_bytes(tensor);
        mirror->data = dtype_bits(dtype) < 8 ? gpu_alloc_filled(mirror->capacity, 0)
                                             : gpu->alloc(mirror->capacity);
        if (mirror->data)
            return tensor;
    }
    tensor_release(tensor);
    return NULL;
}

static bool make_room(Mirror *mirror, size_t bytes) {
    if (mirror->data && bytes <= mirror->capacity)
        return true;
    bytes += mirror->capacity / 16; // what has grown once will grow again
    char *data = gpu->grow_for_upload(mirror->data, (mirror->bits + 7) / 8, bytes);
    if (data) {
        mirror->data = data;
        mirror->capacity = bytes;
    }
    return data;
}

// A small tensor that will never grow goes in one call.
static Transfer send_data(Mirror *mirror, const Tensor *tensor) {
    size_t bytes = tensor_bytes(tensor);
    void *data = gpu->alloc(bytes);
    gpu->send(data, tensor->data, bytes);
    if (gpu->has_fault()) {
        gpu->free(data);
        return TRANSFER_FAILED;
    }
    *mirror = (Mirror){mirror->link, data, bytes, tensor_bits(tensor)};
    return TRANSFER_DONE;
}

static Transfer upload_data(const Tensor *tensor) {
    if (!tensor)
        return TRANSFER_DONE;
    Mirror *mirror = find(tensor);
    size_t bytes = tensor_bytes(tensor), bits = tensor_bits(tensor);
    if (!mirror && !(mirror = attach(tensor)))
        return TRANSFER_FAILED;
    if (!mirror->data && !tensor->stored && bytes <= MAX_SENT_BYTES)
        return send_data(mirror, tensor);
    if (!make_room(mirror, bytes))
        return TRANSFER_FAILED;
    if (mirror->bits >= bits)
        return TRANSFER_DONE;
    size_t done = mirror->bits / 8;
    size_t sent = gpu->upload(mirror->data + done, (const char *)tensor->data + done, bytes - done);
    if (gpu->has_fault())
        return TRANSFER_FAILED;
    if (sent)
        mirror->bits = done + sent == bytes ? bits : (done + sent) * 8;
    return mirror->bits == bits ? TRANSFER_DONE : TRANSFER_UNDER_WAY;
}

Transfer mirror_upload(const Tensor *tensor) {
    Transfer state = upload_data(tensor);
    if (tensor && state == TRANSFER_DONE)
        state = upload_data(tensor->quantisation.scale);
    if (tensor && state == TRANSFER_DONE)
        state = upload_data(tensor->quantisation.zero_point);
    return state;
}

void *mirror_data(const Tensor *tensor) {
    if (!tensor)
        return NULL;
    return tensor->on_device ? tensor->data : find(tensor)->data;
}
