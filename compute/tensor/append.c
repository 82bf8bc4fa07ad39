// Versions of a growing tensor are ever longer prefixes of one reserved range of addresses.
#include "compute/tensor/append.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compute/base/checked.h"
#include "compute/base/file_pages.h"
#include "compute/base/memory.h"
#include "compute/tensor/number.h"

// A range of its own takes two or three of the some 65,000 mappings that a process may have. So up
// to this size, a range is a block of the heap.
enum { LARGEST_BLOCK = 1 << 20 };

// Of a mapped range, only the pages that are written cost memory.
typedef struct {
    atomic_size_t references;
    uint8_t *base, *data;      // no base: the data is a block of `reserved` bytes
    size_t reserved, writable; // bytes from `base`
    size_t shared;             // leading bytes that are the pages of a file
    Tensor *lender;            // keeps those pages charged, if they are
    FilePages guard;           // of those
} Range;

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void release_range(void *owner) {
    Range *range = owner;
    if (atomic_fetch_sub(&range->references, 1) != 1)
        return;
    if (range->base) {
        file_pages_forget(&range->guard);
        munmap(range->base, range->reserved);
        budget_release(range->writable - range->shared);
    } else {
        memory_free(range->data);
    }
    tensor_release(range->lender);
    free(range);
}

static Range *range_of(const Tensor *tensor) {
    return tensor->release_data == release_range ? tensor->data_owner : NULL;
}

bool tensor_lies_in_file(const Tensor *tensor) {
    return tensor && (tensor->mapped || (range_of(tensor) && range_of(tensor)->shared));
}

// Makes the first `bytes` of the data writable, where they are not a file's.
static bool open_range(Range *range, size_t bytes, MemoryUse use) {
    if (!range->base)
        return bytes <= range->reserved;
    size_t end = round_up((size_t)(range->data - range->base) + bytes, page_bytes());
    if (end <= range->writable)
        return true;
    size_t added = end - range->writable;
    if (end > range->reserved || !budget_charge(added, use))
        return false;
    if (mprotect(range->base + range->writable, added, PROT_READ | PROT_WRITE) != 0) {
        budget_release(added);
        return false;
    }
    range->writable = end;
    return true;
}

// Maps the tensor's whole file pages a second time, into the range. Its last byte is left out, as
// sub-byte rows may go on in it.
static void share_pages(Range *range, Tensor *tensor) {
    size_t lead = (size_t)(range->data - range->base), bytes = tensor_bytes(tensor), shared = 0;
    if (range_of(tensor))
        shared = range_of(tensor)->shared;
    else if (tensor->mapped && bytes > 0)
        shared = round_down(lead + bytes - 1, page_bytes());
    if (!shared || mremap((uint8_t *)tensor->data - lead, 0, shared, MREMAP_MAYMOVE | MREMAP_FIXED,
                          range->base) == MAP_FAILED)
        return;
    range->shared = range->writable = shared;
    file_pages_guard_alias(&range->guard, range->base, shared, tensor->data);
    range->lender = tensor_retain(range_of(tensor) ? range_of(tensor)->lender : tensor);
}

// Its size follows from `bytes` alone, so that rows need no more room when they are loaded again.
static Range *copy_to_block(const Tensor *tensor, size_t bytes, MemoryUse use) {
    size_t step = 64;
    while (8 * step < bytes)
        step *= 2;
    size_t reserved = round_up(bytes, step);
    Range *range = malloc(sizeof *range);
    uint8_t *data = range ? memory_resize_for(use, NULL, reserved) : NULL;
    if (!data) {
        free(range);
        return NULL;
    }
    *range = (Range){.references = 1, .data = data, .reserved = reserved};
    memcpy(data, tensor->data, tensor_bytes(tensor));
    memset(data + tensor_bytes(tensor), 0, reserved - tensor_bytes(tensor));
    return range;
}

// A new range that starts with the tensor's data and has room for `bytes` and more.
static Range *rehouse(Tensor *tensor, size_t bytes, const Growth *growth) {
    if (bytes <= LARGEST_BLOCK)
        return copy_to_block(tensor, bytes, growth->use);
    size_t reserved = round_up(2 * bytes + growth->expected_bytes + LARGEST_BLOCK, page_bytes());
    Range *range = malloc(sizeof *range);
    uint8_t *base =
        range ? mmap(NULL, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (base == MAP_FAILED) {
        free(range);
        return NULL;
    }
    size_t lead = (uintptr_t)tensor->data % page_bytes();
    *range = (Range){.references = 1, .base = base, .data = base + lead, .reserved = reserved};
    share_pages(range, tensor);
    if (!open_range(range, bytes, growth->use)) {
        release_range(range);
        return NULL;
    }
    size_t present = range->shared ? range->shared - lead : 0;
    memcpy(range->data + present, (const uint8_t *)tensor->data + present,
           tensor_bytes(tensor) - present);
    return range;
}

static void copy_after(Tensor *grown, size_t first, const Tensor *more) {
    size_t bits = first * dtype_bits(more->dtype), count = shape_count(&more->shape);
    if (bits % 8 == 0) {
        memcpy((uint8_t *)grown->data + bits / 8, more->data, tensor_bytes(more));
        return;
    }
    for (size_t i = 0; i < count; i++)
        code_store(more->dtype, grown->data, first + i, code_load(more->dtype, more->data, i));
}

// The data alone. `continues` tells whether this is the first append to `tensor`.
static Tensor *append_data(Tensor *tensor, const Tensor *more, const Growth *growth,
                           bool *continues, Error *error) {
    Shape shape = tensor->shape;
    shape.dims[0] += more->shape.dims[0];
    if (!shape_is_addressable(&shape)) {
        error_set(error, ERROR_TOO_LARGE, NULL, "the tensor would grow too large to address");
        return NULL;
    }
    size_t bytes = dtype_bytes(tensor->dtype, shape_count(&shape));
    *continues = !atomic_exchange(&tensor->appended_to, true);
    Range *range = range_of(tensor);
    if (range && *continues && open_range(range, bytes, growth->use))
        atomic_fetch_add(&range->references, 1);
    else if (!(range = rehouse(tensor, bytes, growth))) {
        if (*continues) // nothing was written, so the next try need not copy
            atomic_store(&tensor->appended_to, false);
        error_set_out_of_memory(error);
        return NULL;
    }
    Tensor *grown = tensor_wrap(tensor->dtype, &shape, range->data, release_range, range, error);
    if (grown)
        copy_after(grown, shape_count(&tensor->shape), more);
    return grown;
}

static bool has_own_rows(const Tensor *parameter, const Tensor *tensor) {
    return !parameter || (parameter->shape.rank > 0 && tensor->quantisation.block[0] == 1 &&
                          parameter->shape.dims[0] == tensor->shape.dims[0]);
}

// One zero point for all rows, such as 8 for uint4, ties no row to another.
static bool is_single(const Tensor *parameter) {
    return parameter && parameter->shape.rank == 0;
}

bool tensor_check_appendable(const Tensor *tensor, Error *error) {
    const Quantisation *quantisation = &tensor->quantisation;
    if (tensor->shape.rank == 0)
        return fail(error, ERROR_SHAPE_MISMATCH, NULL, "a single number has no rows to add to");
    return (has_own_rows(quantisation->scale, tensor) &&
            (is_single(quantisation->zero_point) ||
             has_own_rows(quantisation->zero_point, tensor))) ||
           fail(error, ERROR_INVALID_VALUE, NULL,
                "this tensor's rows share a scale or zero point, so new rows cannot have their "
                "own; store it with one for each row, or with blocks of one row");
}

static bool rows_agree(const Tensor *a, const Tensor *b) {
    if (!a || !b)
        return a == b;
    Shape shape = b->shape;
    shape.dims[0] = a->shape.dims[0];
    return a->dtype == b->dtype && shape_equal(&a->shape, &shape) &&
           (shape.rank > 0 || code_load(a->dtype, a->data, 0) == code_load(b->dtype, b->data, 0));
}

static bool check_rows(const Tensor *tensor, const Tensor *more, Error *error) {
    const Quantisation *old = &tensor->quantisation, *added = &more->quantisation;
    if (!tensor_check_appendable(tensor, error))
        return false;
    if (more->dtype != tensor->dtype)
        return fail(error, ERROR_SHAPE_MISMATCH, "dtype",
                    "the new rows have the dtype %1$s and the tensor has %2$s; send them as %2$s, "
                    "or store the tensor with ?to=%2$s to have them converted",
                    dtype_name(more->dtype), dtype_name(tensor->dtype));
    if (!rows_agree(tensor, more))
        return fail(error, ERROR_SHAPE_MISMATCH, NULL,
                    "the new rows are %s and the tensor is %s: all but the first size must agree",
                    shape_text(&more->shape).text, shape_text(&tensor->shape).text);
    Error ignored;
    return (rows_agree(old->scale, added->scale) &&
            rows_agree(old->zero_point, added->zero_point) &&
            memcmp(old->block, added->block, sizeof old->block) == 0 &&
            tensor_check_appendable(more, &ignored)) ||
           fail(
               error, ERROR_SHAPE_MISMATCH, NULL,
               "the new rows must have a scale, zero_point and block laid out as the tensor's are");
}

static bool append_parameter(Tensor *parameter, const Tensor *more, const Growth *growth,
                             Tensor **grown, Error *error) {
    bool continues;
    *grown = !parameter || is_single(parameter)
                 ? tensor_retain(parameter)
                 : append_data(parameter, more, growth, &continues, error);
    return *grown || !parameter;
}

Tensor *tensor_append_rows(Tensor *tensor, const Tensor *more, Error *error) {
    return tensor_grow(tensor, more, &(Growth){.use = USE_STORAGE}, error);
}

Tensor *tensor_grow(Tensor *tensor, const Tensor *more, const Growth *growth, Error *error) {
    bool continues;
    Tensor *grown = check_rows(tensor, more, error)
                        ? append_data(tensor, more, growth, &continues, error)
                        : NULL;
    if (!grown)
        return NULL;
    const Quantisation *old = &tensor->quantisation, *added = &more->quantisation;
    Quantisation *joined = &grown->quantisation;
    *joined = *old;
    joined->scale = joined->zero_point = NULL;
    joined->shift = old->shift > added->shift ? old->shift : added->shift;
    if (!append_parameter(old->scale, added->scale, growth, &joined->scale, error) ||
        !append_parameter(old->zero_point, added->zero_point, growth, &joined->zero_point, error)) {
        tensor_release(grown);
        return NULL;
    }
    grown->stored = tensor->stored;
    if (continues && !growth->is_unused)
        grown->origin = tensor_retain(tensor->origin ? tensor->origin : tensor);
    return grown;
}
