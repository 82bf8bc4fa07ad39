// For each band of rows and each pass of K: pack the rows, then multiply them by all of b.
#include "compute/cpu/gemm/state.h"

#include <math.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/cpu/gemm/rows.h"

const Member *gemm_member_at(const Gemm *gemm, size_t row) {
    size_t low = 0, high = gemm->member_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (row < gemm->members[middle].end_row)
            high = middle;
        else
            low = middle + 1;
    }
    return &gemm->members[low];
}

static size_t packing_task_rows(const Gemm *gemm) {
    enum { MAX_ROWS = 256 };
    return size_clamp(TASK_VALUES / size_max(gemm->pass.depth, 1), 1, MAX_ROWS);
}

static void pack_rows(void *context, size_t task, Scratch *scratch) {
    Gemm *gemm = context;
    const Pass *pass = &gemm->pass;
    RowPacking packing = {.kernels = gemm->kernels,
                          .format = gemm->blocking.row_format,
                          .k = pass->k,
                          .depth = pass->depth,
                          .block_depth = gemm->blocking.block_depth,
                          .block_stride = pass->rows * ROW_STRIDE};
    size_t first = task * packing_task_rows(gemm);
    size_t end = size_min(pass->rows, first + packing_task_rows(gemm));
    const Member *member = gemm_member_at(gemm, pass->row + first);
    for (size_t row = first; row < end; row += packing.rows, member++) {
        packing.row = pass->row + row - member->first_row;
        packing.rows = size_min(end, member->end_row - pass->row) - row;
        packing.out = gemm->rows + row * ROW_STRIDE;
        packing.corrections = gemm->corrections + row;
        if (member->product)
            rows_pack(member->product, &packing, scratch);
    }
}

static Work packing_work(Gemm *gemm) {
    size_t rows = size_min(packing_task_rows(gemm), gemm->pass.rows);
    return (Work){pack_rows, gemm, .count = ceil_div(gemm->pass.rows, rows),
                  .task_us = (double)(rows * gemm->pass.depth) * 4 / MEMORY_BYTES_PER_US};
}

static void choose_weights(Gemm *gemm, const Cpu *cpu) {
    WeightsSpec *spec = &gemm->problem.weights;
    gemm->packed = packed_weights_acquire(gemm->kernels, spec);
    gemm->problem.prepacked = gemm->packed;
    if (gemm->packed) {
        gemm->problem.is_q7 = packed_weights_are_q7(gemm->packed);
        return;
    }
    problem_for_single_use(cpu, &gemm->problem);
    weights_source_init(&gemm->source, gemm->kernels, spec);
}

// Copying a lone job's floats would cost more than reading them a stride apart.
static void choose_rows(Gemm *gemm) {
    const Product *product = gemm->members[0].product;
    const View *a = &product->a.data;
    size_t depth = gemm->problem.weights.depth;
    gemm->row_stride = ROW_STRIDE;
    if (gemm->member_count > 1 || gemm->blocking.format != FORMAT_FP32 || depth == 0 ||
        depth % FORMATS[gemm->problem.weights.format].line_depth || !reader_is_plain(&product->a) ||
        a->tensor->dtype != DTYPE_FP32 || !view_is_flat(a))
        return;
    gemm->own_rows = a->tensor->data;
    gemm->row_stride = depth * sizeof(float);
}

static bool allocate_band(Gemm *gemm) {
    const WeightsSpec *weights = &gemm->problem.weights;
    size_t rows = gemm->blocking.band_rows;
    size_t blocks = ceil_div(size_min(weights->depth, PASS_DEPTH), gemm->blocking.block_depth);
    size_t row_bytes = blocks * rows * ROW_STRIDE;
    if (!gemm->own_rows) {
        if (!(gemm->rows = memory_alloc(row_bytes + rows * sizeof(RowCorrection))))
            return false;
        gemm->corrections = (RowCorrection *)(gemm->rows + row_bytes);
    }
    if (weights->depth <= PASS_DEPTH)
        return true;
    Family family = gemm->problem.family;
    gemm->totals_stride = round_up(weights->columns, PANEL) *
                          (family == FAMILY_INT8 ? sizeof(int64_t) : family_sum_bytes(family));
    gemm->totals = memory_alloc(size_mul(rows, gemm->totals_stride));
    return gemm->totals;
}

static void begin_pass(Gemm *gemm, size_t row, size_t k) {
    const Problem *problem = &gemm->problem;
    size_t end = gemm->blocking.band_rows < problem->group_rows
                     ? round_up(row + 1, problem->group_rows)
                     : problem->rows;
    gemm->pass = (Pass){row, size_min(gemm->blocking.band_rows, end - row), k,
                        size_min(PASS_DEPTH, problem->weights.depth - k)};
    gemm->multiplying = false;
    gemm->work = gemm->own_rows ? (Work){0} : packing_work(gemm);
}

static void destroy(Gemm *gemm) {
    packed_weights_release(gemm->packed);
    tensor_release((Tensor *)gemm->problem.weights.tensor);
    memory_free(gemm->rows);
    memory_free(gemm->totals);
    memory_free(gemm);
}

Gemm *gemm_create(const Cpu *cpu, GemmShare (*share_at)(const void *context, size_t index),
                  const void *context, size_t count) {
    Gemm *gemm = memory_alloc_zeroed(sizeof *gemm + count * sizeof(Member));
    if (!gemm)
        return NULL;
    Problem *problem = &gemm->problem;
    for (size_t i = 0; i < count; i++) {
        GemmShare share = share_at(context, i);
        size_t end = problem->rows + share.product->rows;
        gemm->members[i] = (Member){share.product, share.epilogue, problem->rows, end};
        problem->value_us = fmax(problem->value_us, epilogue_value_us(share.epilogue));
        problem->rows = end;
    }
    gemm->member_count = gemm->members_left = count;
    gemm->kernels = cpu->kernels;
    const Product *lead = gemm->members[0].product;
    problem->family = lead->recipe.family;
    problem->weights = lead->recipe.weights;
    problem->group_rows = problem->weights.matrices > 1 ? lead->matrix_rows : problem->rows;
    // The job that brought the weights may be dropped before the others are done.
    tensor_retain((Tensor *)problem->weights.tensor);
    choose_weights(gemm, cpu);
    gemm->blocking = blocking_choose(cpu, problem);
    choose_rows(gemm);
    if (!gemm->packed)
        gemm->block_layout = panel_store_layout(&gemm->source, gemm->blocking.step_depth);
    if (!allocate_band(gemm)) {
        destroy(gemm);
        return NULL;
    }
    begin_pass(gemm, 0, 0);
    return gemm;
}

Work *gemm_next_work(Gemm *gemm) {
    if (gemm->packed && !work_is_done(&gemm->packed->packing))
        return &gemm->packed->packing;
    if (!work_is_done(&gemm->work))
        return &gemm->work;
    const Pass *pass = &gemm->pass;
    if (!gemm->multiplying) {
        gemm->multiplying = true;
        gemm->work = gemm_multiplying_work(gemm);
    } else if (pass->k + pass->depth < gemm->problem.weights.depth) {
        begin_pass(gemm, pass->row, pass->k + pass->depth);
    } else if (pass->row + pass->rows < gemm->problem.rows) {
        begin_pass(gemm, pass->row + pass->rows, 0);
    } else {
        return NULL;
    }
    return &gemm->work;
}

void gemm_leave(Gemm *gemm, size_t index) {
    gemm->members[index].product = NULL;
    if (--gemm->members_left == 0)
        destroy(gemm);
}

size_t gemm_rows(const Gemm *gemm) {
    return gemm->problem.rows;
}
