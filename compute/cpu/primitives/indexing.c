// The kernels that move values: gather, scatter and assemble.
#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/convert.h"
#include "compute/cpu/map.h"
#include "compute/cpu/primitives/head.h"
#include "compute/tensor/number.h"

// Indices, and the first of them that was out of range.
typedef struct {
    View view;
    size_t limit;
    atomic_size_t fault; // its position, or SIZE_MAX
} Indices;

static void indices_init(Indices *indices, const Tensor *tensor, size_t limit) {
    view_init(&indices->view, tensor, NULL, false, &tensor->shape);
    indices->limit = limit;
    indices->fault = SIZE_MAX;
}

// Turns an index that counts from the end into one that does not.
static bool resolve(Indices *indices, size_t position, int64_t *index) {
    bool is_signed = dtype_is_signed(indices->view.tensor->dtype);
    size_t place = (size_t)*index + (*index < 0 && is_signed ? indices->limit : 0);
    *index = (int64_t)place;
    if (place < indices->limit)
        return true;
    size_t seen = indices->fault;
    while (position < seen && !atomic_compare_exchange_weak(&indices->fault, &seen, position))
        continue;
    return false;
}

static void report_fault(const Head *head, const Indices *indices) {
    if (indices->fault == SIZE_MAX)
        return;
    int64_t index;
    view_copy(head->kernels, &indices->view, indices->fault, 1, DTYPE_INT64, &index);
    index_refuse(head->node, index, indices->limit, head->error);
}

// Gather

typedef struct {
    Maker maker;
    Tensor data; // without the axis that is indexed
    size_t strides[MAX_RANK];
    View others;
    Indices indices;
} Gathering;
HEAD_HOLDS(Gathering);

static const void *gather(Maker *maker, size_t position, size_t count, Scratch *scratch) {
    Gathering *all = (Gathering *)maker;
    const Kernels *kernels = maker->head->kernels;
    size_t indexed_stride = all->strides[all->data.shape.rank];
    int64_t *indices = (int64_t *)scratch->operand.bytes;
    for (size_t done = 0, length; done < count; done += length) {
        ViewLine data = view_line(&all->others, position + done);
        ViewLine line = view_line(&all->indices.view, position + done);
        length = size_min(count - done, size_min(data.length, line.length));
        // One index often holds for a whole line, as in a table of embeddings.
        size_t index_count = line.stride ? length : 1, each = length / index_count;
        entries_copy(kernels, all->indices.view.tensor, line.entry, line.stride, index_count,
                     DTYPE_INT64, indices);
        for (size_t i = 0; i < index_count; i++) {
            void *out = element_at(scratch->source.bytes, maker->dtype, done + i);
            if (resolve(&all->indices, position + done + i, &indices[i]))
                entries_copy(kernels, &all->data,
                             data.entry + i * data.stride + (size_t)indices[i] * indexed_stride,
                             data.stride, each, maker->dtype, out);
            else
                memset(out, 0, dtype_bytes(maker->dtype, each));
        }
    }
    return scratch->source.bytes;
}

Work gather_work(Head *head) {
    Gathering *all = head->state;
    if (head->turn > 0) {
        report_fault(head, &all->indices);
        return NO_WORK;
    }
    const Tensor *data = head->inputs[0];
    tensor_strides(data, all->strides);
    all->data = (Tensor){.dtype = data->dtype,
                         .shape = head->inputs[1]->shape,
                         .data = data->data,
                         .strides = all->strides,
                         .first = data->first};
    view_init(&all->others, &all->data, NULL, false, &all->data.shape);
    indices_init(&all->indices, head->inputs[1], shape_columns(&data->shape));
    return maker_begin(&all->maker, head, gather, whole_byte_dtype(data->dtype));
}

// Scatter

enum { TASK_UPDATES = 16 * RUN };

typedef struct {
    const Head *head;
    Map copy;
    View updates;
    Indices places;
} Scattering;
HEAD_HOLDS(Scattering);

// Updates may meet in one place, so they go one at a time and in order.
static void scatter(void *context, size_t task, Scratch *scratch) {
    Scattering *all = context;
    const Head *head = all->head;
    const Tensor *out = head->outputs[0];
    bool combines = head->node->op != OP_CAST;
    DType dtype = combines ? head->node->lane : whole_byte_dtype(out->dtype);
    size_t position = (head->turn - 2 + task) * TASK_UPDATES;
    size_t end = size_min(shape_count(&head->inputs[1]->shape), position + TASK_UPDATES);
    int64_t *places = (int64_t *)scratch->operand.bytes;
    for (size_t count; position < end; position += count) {
        count = size_min(RUN, end - position);
        view_copy(head->kernels, &all->places.view, position, count, DTYPE_INT64, places);
        view_copy(head->kernels, &all->updates, position, count, dtype, scratch->source.bytes);
        for (size_t i = 0; i < count && resolve(&all->places, position + i, &places[i]); i++) {
            void *update = element_at(scratch->source.bytes, dtype, i),
                 *old = scratch->results[0].bytes;
            if (combines) {
                convert(head->kernels, dtype, old, out->dtype, out->data, (size_t)places[i], 1);
                head->kernels->lanes[dtype]->binary(head->node->op, update, old, update, 1);
            }
            convert_into(head->kernels, out->dtype, out->data, (size_t)places[i], dtype, update, 1);
        }
    }
}

Work scatter_work(Head *head) {
    Scattering *all = head->state;
    const Tensor *places = head->inputs[1];
    if (head->turn == 0) {
        all->head = head;
        view_init(&all->updates, head->inputs[2], NULL, false, &places->shape);
        indices_init(&all->places, places, shape_count(&head->outputs[0]->shape));
        return map_begin(&all->copy, head->inputs[0], head->node->lane, head->epilogue);
    }
    report_fault(head, &all->places);
    bool is_done = (head->turn - 1) * TASK_UPDATES >= shape_count(&places->shape);
    return is_done ? NO_WORK : (Work){scatter, all, .count = 1};
}

// Assemble

typedef struct {
    const Head *head;
    size_t task_values;
    size_t *first_tasks; // of each piece
} Assembly;

static size_t piece_of(const Assembly *all, size_t task) {
    size_t low = 0, high = all->head->node->input_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(all->first_tasks[middle] <= task ? &low : &high) = middle;
    }
    return low;
}

static void place_piece(void *context, size_t task, Scratch *scratch) {
    const Assembly *all = context;
    const Head *head = all->head;
    size_t index = piece_of(all, task), strides[MAX_RANK];
    const Tensor *piece = head->inputs[index];
    // The entries of this are the positions of the piece in the whole.
    Tensor whole = {.shape = head->epilogue->chain.shape};
    tensor_strides(&whole, strides);
    const Dim *start = head->node->dims + index * (size_t)whole.shape.rank;
    for (int axis = 0; axis < whole.shape.rank; axis++)
        whole.first += (size_t)dim_in(head->sizes, start[axis]) * strides[axis];
    whole.shape = piece->shape;
    whole.strides = strides;
    View from, to;
    view_init(&from, piece, NULL, false, &piece->shape);
    view_init(&to, &whole, NULL, false, &piece->shape);

    DType dtype = whole_byte_dtype(piece->dtype);
    size_t position = (task - all->first_tasks[index]) * all->task_values;
    size_t end = size_min(shape_count(&piece->shape), position + all->task_values);
    for (size_t count; position < end; position += count) {
        ViewLine line = view_line(&to, position);
        count = line.stride == 1 ? size_min(size_min(RUN, line.length), end - position) : 1;
        epilogue_apply(
            head->epilogue, line.entry, count, dtype,
            view_read(head->kernels, &from, position, count, dtype, scratch->source.bytes),
            scratch);
    }
}

Work assemble_work(Head *head) {
    if (head->turn > 0)
        return NO_WORK;
    Assembly *all = head->state;
    size_t pieces = head->node->input_count, tasks = 0;
    *all = (Assembly){head, ceil_div(epilogue_task_values(head->epilogue), 2),
                      head_alloc(head, pieces, sizeof(size_t))};
    for (size_t i = 0; all->first_tasks && i < pieces; i++) {
        all->first_tasks[i] = tasks;
        tasks += ceil_div(shape_count(&head->inputs[i]->shape), all->task_values);
    }
    double values = (double)shape_count(&head->epilogue->chain.shape) / (double)size_max(tasks, 1);
    return (Work){place_piece, all, .count = tasks,
                  .task_us = 2 * values * epilogue_value_us(head->epilogue)};
}
