// Attention without a matrix of scores. A task takes some queries of one head past the keys, a
// block at a time, and keeps a running softmax for each query.
//
// Both products run on the fp32 microkernel. A tile's scores are written where the second product
// reads them as its rows, so they never leave the L1 cache.
#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/primitives/head.h"

enum {
    BLOCK_KEYS = ROW_BYTES / sizeof(float),
    MAX_QUERIES = 128,
    LEAST_QUERIES = 12,
    TASK_MULTIPLIES = 1 << 27, // a few milliseconds
    OPERANDS = ATTENTION_RULES + MAX_SCORE_RULES,
};
_Static_assert(MAX_HEAD_SIZE * sizeof(float) <= ROW_BYTES, "a query is one packed row");
_Static_assert(3 * MAX_QUERIES * ROW_STRIDE <= SUMS_BYTES, "queries, scores and results must fit");

typedef struct {
    const Head *head;
    const Attention *settings;
    const Microkernel *kernel;
    size_t strides[OPERANDS][MAX_RANK];
    size_t heads, shared_heads, key_size, value_size;
    size_t task_queries;
    const int64_t *offsets; // or NULL
    size_t *first_blocks;   // with offsets: of each sequence
} Attending;
HEAD_HOLDS(Attending);

// Rows and keys count within the sequence, which starts at row `origin` of its batch.
typedef struct {
    const Attending *all;
    Scratch *scratch;
    size_t batch, head, origin;
    size_t first_query, queries, keys;
    size_t lead; // how many more keys than queries the sequence has
    size_t first_key, block_keys;
    Panels packed_keys, packed_values;
    uint8_t *query_rows, *scores, *results;
    RunningSoftmax softmax[MAX_QUERIES];
} Attendance;

// Part of a row of an operand.
static const void *read_row(const Attendance *task, size_t input, size_t row, size_t column,
                            size_t count, DType dtype, void *buffer) {
    const Attending *all = task->all;
    const Tensor *tensor = all->head->inputs[input];
    const size_t *strides = all->strides[input];
    bool is_shared = input == ATTENTION_K || input == ATTENTION_V;
    size_t head = is_shared ? task->head / (all->heads / all->shared_heads) : task->head;
    row += input < ATTENTION_RULES ? task->origin : 0;
    size_t entry = tensor->first + task->batch * strides[0] + head * strides[1] + row * strides[2] +
                   column * strides[3];
    return entries_read(all->head->kernels, tensor, entry, strides[3], count, dtype, buffer);
}

// Up to a panel of keys or values, as rows of fp32 that are ROW_STRIDE apart and padded with 0.
static uint8_t *stage_rows(const Attendance *task, size_t input, size_t first, size_t size) {
    uint8_t *staging = task->scratch->staging[0];
    size_t bytes = size * sizeof(float), padded = round_up(bytes, CACHE_LINE);
    for (size_t i = 0; i < PANEL; i++) {
        uint8_t *row = staging + i * ROW_STRIDE;
        size_t filled = first + i < task->block_keys ? bytes : 0;
        const void *values =
            filled ? read_row(task, input, task->first_key + first + i, 0, size, DTYPE_FP32, row)
                   : row;
        if (values != row)
            memcpy(row, values, bytes);
        if (filled < padded)
            memset(row + filled, 0, padded - filled);
    }
    return staging;
}

static Panels empty_panels(const uint8_t *memory, size_t columns, size_t lines) {
    return (Panels){.lines = memory,
                    .stride = lines * CACHE_LINE | CACHE_LINE,
                    .count = ceil_div(columns, PANEL),
                    .line_count = lines,
                    .line_stride = CACHE_LINE,
                    .scales = memory,
                    .zeros = memory};
}

static void pack_block(Attendance *task) {
    const Attending *all = task->all;
    const PackKernels *pack = &all->head->kernels->pack;
    size_t padded_keys = round_up(task->block_keys, PANEL);
    task->packed_keys = empty_panels(task->scratch->packed, padded_keys, all->key_size);
    task->packed_values = empty_panels(task->scratch->expanded, all->value_size, padded_keys);
    for (size_t first = 0; first < padded_keys; first += PANEL) {
        pack->transpose(task->scratch->packed + first / PANEL * task->packed_keys.stride,
                        stage_rows(task, ATTENTION_K, first, all->key_size), ROW_STRIDE,
                        all->key_size);
        Panels lines = task->packed_values;
        lines.lines += first * CACHE_LINE;
        lines.line_count = PANEL;
        WeightRows rows = {DTYPE_FP32, stage_rows(task, ATTENTION_V, first, all->value_size),
                           ROW_STRIDE, 0};
        pack->deal(FORMAT_FP32, &rows, &lines);
    }
}

static void multiply(const Attendance *task, const uint8_t *rows, size_t count, Panels weights,
                     uint8_t *sums, bool continues) {
    task->all->kernel->multiply(&(Strip){.rows = rows,
                                         .row_count = count,
                                         .weights = weights,
                                         .start = continues ? sums : NULL,
                                         .sums = sums,
                                         .start_stride = ROW_STRIDE,
                                         .sums_stride = ROW_STRIDE,
                                         .ahead = weights.lines,
                                         .next_rows = rows});
}

typedef struct {
    size_t from, to;
} Span;

// The keys of the sequence that the queries from `first` to `last` may see.
static Span visible_keys(const Attendance *task, size_t first, size_t last) {
    const Attention *settings = task->all->settings;
    Span span = {0, task->keys};
    if (settings->window && first + task->lead > settings->window)
        span.from = size_min(first + task->lead - settings->window, task->keys);
    if (settings->causal || settings->window)
        span.to = size_min(
            span.to, size_add(last + task->lead + 1, settings->causal ? 0 : settings->window));
    return span;
}

// The same, counted within the block.
static Span visible_in_block(const Attendance *task, size_t first, size_t last) {
    Span span = visible_keys(task, task->first_query + first, task->first_query + last);
    size_t start = task->first_key, end = start + task->block_keys;
    return (Span){size_clamp(span.from, start, end) - start,
                  size_clamp(span.to, start, end) - start};
}

static void scale_floats(float *values, size_t count, float factor) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] *= factor;
}

static void apply_rules(const Attendance *task, size_t query, float *scores, Span span) {
    const Attention *settings = task->all->settings;
    const LaneKernels *kernels = task->all->head->kernels->lanes[DTYPE_FP32];
    size_t count = span.to - span.from;
    scores += span.from;
    for (size_t i = 0; i < settings->rule_count && count > 0; i++) {
        ScoreRuleKind kind = settings->rules[i].kind;
        float constant = (float)settings->rules[i].constant;
        const uint8_t *operand = NULL;
        if (task->all->head->inputs[ATTENTION_RULES + i])
            operand = read_row(
                task, ATTENTION_RULES + i, task->first_query + query, task->first_key + span.from,
                count, kind == SCORE_ADD ? DTYPE_FP32 : DTYPE_BOOL, task->scratch->source.bytes);
        if (kind == SCORE_ADD)
            kernels->binary(OP_ADD, scores, scores, operand, count);
        else if (kind == SCORE_TANH)
            kernels->unary(OP_TANH, scores, scores, count);
        else if (!operand)
            scale_floats(scores, count, constant);
        else
            for (size_t key = 0; key < count; key++)
                scores[key] = !operand[key] == (kind == SCORE_KEEP) ? constant : scores[key];
    }
}

// Turns a query's scores for the keys of `panels` into weights.
static void weigh_row(Attendance *task, size_t query, float *scores, Span panels) {
    Span own = visible_in_block(task, query, query);
    own.to = size_max(own.from, own.to);
    apply_rules(task, query, scores, own);
    for (size_t key = panels.from; key < own.from; key++)
        scores[key] = -INFINITY;
    for (size_t key = own.to; key < panels.to; key++)
        scores[key] = -INFINITY;
    float shrink = task->all->head->kernels->weigh_scores(
        scores + panels.from, panels.to - panels.from, &task->softmax[query]);
    if (shrink != 1)
        scale_floats((float *)(task->results + query * ROW_STRIDE), task->all->value_size, shrink);
}

static void attend_tile(Attendance *task, size_t first, size_t count) {
    Span span = visible_in_block(task, first, first + count - 1);
    if (span.from >= span.to)
        return;
    Span panels = {round_down(span.from, PANEL), round_up(span.to, PANEL)};
    Panels keys = task->packed_keys, values = task->packed_values;
    keys.lines += panels.from / PANEL * keys.stride;
    keys.count = (panels.to - panels.from) / PANEL;
    values.lines += panels.from * CACHE_LINE;
    values.line_count = span.to - panels.from;
    uint8_t *scores = task->scores + panels.from * sizeof(float);
    multiply(task, task->query_rows + first * ROW_STRIDE, count, keys, scores, false);
    for (size_t i = 0; i < count; i++)
        weigh_row(task, first + i, (float *)(task->scores + i * ROW_STRIDE), panels);
    multiply(task, scores, count, values, task->results + first * ROW_STRIDE, true);
}

static void load_queries(Attendance *task) {
    const Attending *all = task->all;
    float scale = (float)all->settings->scale;
    for (size_t i = 0; i < task->queries; i++) {
        float *row = (float *)(task->query_rows + i * ROW_STRIDE);
        const float *query =
            read_row(task, ATTENTION_Q, task->first_query + i, 0, all->key_size, DTYPE_FP32, row);
#pragma omp simd
        for (size_t j = 0; j < all->key_size; j++)
            row[j] = query[j] * scale;
        memset(task->results + i * ROW_STRIDE, 0, round_up(all->value_size, PANEL) * sizeof(float));
        task->softmax[i] = (RunningSoftmax){-INFINITY, 0};
    }
}

static void hand_over(const Attendance *task) {
    const Attending *all = task->all;
    const Epilogue *epilogue = all->head->epilogue;
    size_t row = task->batch * epilogue->chain.shape.dims[1] + task->origin + task->first_query;
    for (size_t i = 0; i < task->queries; i++, row++) {
        float *result = (float *)(task->results + i * ROW_STRIDE), sum = task->softmax[i].sum;
        if (task->keys == 0 || (all->settings->nan_gives_zeros && !(sum > 0)))
            memset(result, 0, all->value_size * sizeof(float));
        else
            scale_floats(result, all->value_size, 1 / sum);
        epilogue_apply(epilogue, (row * all->heads + task->head) * all->value_size, all->value_size,
                       DTYPE_FP32, result, task->scratch);
    }
}

// Finds the queries of a block, which counts over all sequences.
static void locate(Attendance *task, size_t block) {
    const Attending *all = task->all;
    size_t queries = all->head->inputs[ATTENTION_Q]->shape.dims[2];
    task->keys = all->head->inputs[ATTENTION_K]->shape.dims[2];
    task->batch = task->origin = 0;
    if (all->offsets) {
        size_t low = 0, high = shape_count(&all->head->inputs[ATTENTION_OFFSETS]->shape) - 1;
        while (high - low > 1) {
            size_t middle = (low + high) / 2;
            *(all->first_blocks[middle] <= block ? &low : &high) = middle;
        }
        block -= all->first_blocks[low];
        task->origin = (size_t)all->offsets[low];
        queries = task->keys = (size_t)all->offsets[low + 1] - task->origin;
    } else {
        task->batch = block / ceil_div(queries, all->task_queries);
        block %= ceil_div(queries, all->task_queries);
    }
    task->lead = task->keys - size_min(queries, task->keys);
    task->first_query = block * all->task_queries;
    task->queries = size_min(all->task_queries, queries - task->first_query);
}

static void attend(void *context, size_t index, Scratch *scratch) {
    Attendance task;
    task.all = context;
    task.scratch = scratch;
    task.head = index % task.all->heads;
    task.scores = scratch->sums;
    task.query_rows = task.scores + (size_t)MAX_QUERIES * ROW_STRIDE;
    task.results = task.query_rows + (size_t)MAX_QUERIES * ROW_STRIDE;
    locate(&task, index / task.all->heads);
    load_queries(&task);
    Span span = visible_keys(&task, task.first_query, task.first_query + task.queries - 1);
    size_t tiles = ceil_div(task.queries, task.all->kernel->max_rows);
    // Blocks start at fixed keys, so that a query's sums do not depend on the others of its task.
    for (task.first_key = round_down(span.from, BLOCK_KEYS); task.first_key < span.to;
         task.first_key += BLOCK_KEYS) {
        task.block_keys = size_min(BLOCK_KEYS, span.to - task.first_key);
        pack_block(&task);
        for (size_t tile = 0; tile < tiles; tile++) {
            size_t first = tile * task.queries / tiles;
            attend_tile(&task, first, (tile + 1) * task.queries / tiles - first);
        }
    }
    hand_over(&task);
}

static bool check_reach(const Head *head, size_t longest) {
    for (size_t i = ATTENTION_RULES; i < head->node->input_count; i++) {
        const Tensor *operand = head->inputs[i];
        size_t reach = operand ? size_min(operand->shape.dims[2], operand->shape.dims[3]) : longest;
        if (reach < longest)
            return origin_fail(head->node->origin, head->error, ERROR_SHAPE_MISMATCH,
                               "a sequence has %zu rows, and the model takes %zu at most", longest,
                               reach);
    }
    return true;
}

// Returns how many blocks of queries there are.
static size_t number_blocks(Head *head, Attending *all) {
    size_t sequences = shape_count(&head->inputs[ATTENTION_OFFSETS]->shape) - 1, blocks = 0;
    all->first_blocks = head_alloc(head, sequences, sizeof(size_t));
    for (size_t i = 0; all->first_blocks && i < sequences; i++) {
        all->first_blocks[i] = blocks;
        blocks += ceil_div((size_t)(all->offsets[i + 1] - all->offsets[i]), all->task_queries);
    }
    return blocks;
}

Work attention_work(Head *head) {
    if (head->turn > 0)
        return NO_WORK;
    const size_t *q = head->inputs[ATTENTION_Q]->shape.dims,
                 *v = head->inputs[ATTENTION_V]->shape.dims;
    const Tensor *offsets = head->inputs[ATTENTION_OFFSETS];
    Attending *all = head->state;
    *all = (Attending){.head = head,
                       .settings = head->node->attention,
                       .kernel = &head->kernels->gemm[FAMILY_FP32][FORMAT_FP32],
                       .heads = q[1],
                       .shared_heads = v[1],
                       .key_size = q[3],
                       .value_size = v[3],
                       .offsets = offsets ? offsets->data : NULL};
    for (size_t i = 0; i < head->node->input_count; i++)
        if (head->inputs[i])
            tensor_strides(head->inputs[i], all->strides[i]);
    size_t keys = v[2];
    if (offsets && !(head_check_offsets(head, offsets, q[2], &keys) && check_reach(head, keys)))
        return NO_WORK;
    size_t query_multiplies = size_max(keys, 1) * (q[3] + v[3]);
    all->task_queries = size_clamp(TASK_MULTIPLIES / query_multiplies, LEAST_QUERIES, MAX_QUERIES);
    size_t blocks = offsets ? number_blocks(head, all) : q[0] * ceil_div(q[2], all->task_queries);
    double queries = (double)(q[0] * q[2]) / (double)size_max(blocks, 1);
    return (Work){attend, all, .count = blocks * all->heads,
                  .task_us =
                      1 + 4 * queries * (double)query_multiplies / all->kernel->operations_per_us};
}
