// Attention without a matrix of scores. A task takes some queries past the keys, a head at a time
// and a block of keys at a time, and keeps a running softmax for each query.
//
// Queries lie across the vectors, so only they are transposed. Keys and values are read where they
// are, a number at a time, and a block's scores never leave the L1 cache.
#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/primitives/head.h"
#include "compute/cpu/tiles.h"

enum {
    BLOCK_KEYS = 64,
    LONG_TASK_MULTIPLIES = 1 << 27, // a few milliseconds
    USUAL_TASK_MULTIPLIES = 1 << 20,
    LEAST_TASKS = 4,
    OPERANDS = ATTENTION_RULES + MAX_SCORE_RULES,
};
_Static_assert(MAX_HEAD_SIZE * sizeof(float) <= ROW_BYTES, "a query is one staged row");

typedef struct {
    const Head *head;
    const Attention *settings;
    size_t strides[OPERANDS][MAX_RANK];
    size_t heads, shared_heads, key_size, value_size;
    size_t task_queries, task_heads;
    const int64_t *offsets; // or NULL
    size_t *first_blocks;   // with offsets: of each sequence
} Attending;
HEAD_HOLDS(Attending);

typedef struct {
    size_t from, to;
} Span;

// Rows and keys count within the sequence, which starts at row `origin` of its batch.
typedef struct {
    const Attending *all;
    const Kernels *kernels;
    Scratch *scratch;
    size_t batch, head, origin;
    size_t first_query, queries, keys;
    size_t lead; // how many more keys than queries the sequence has
    Span block;  // of keys
    QueryLines query_lines, scores, results;
    RunningSoftmax softmax;
} Attendance;

// Of the panel that holds the query, which counts within the task.
static float *panel_of(QueryLines lines, size_t query) {
    return lines.at + query / PANEL * lines.panel_stride;
}

static size_t entry_at(const Attendance *task, size_t input, size_t row, size_t column) {
    const Attending *all = task->all;
    const size_t *strides = all->strides[input];
    bool is_shared = input == ATTENTION_K || input == ATTENTION_V;
    size_t head = is_shared ? task->head / (all->heads / all->shared_heads) : task->head;
    row += input < ATTENTION_RULES ? task->origin : 0;
    return all->head->inputs[input]->first + task->batch * strides[0] + head * strides[1] +
           row * strides[2] + column * strides[3];
}

// Some columns of an operand for the panel of queries from `first` on, a line for each column.
static void load_lines(const Attendance *task, size_t input, size_t first, Span columns,
                       float *lines) {
    const Tensor *tensor = task->all->head->inputs[input];
    const size_t *strides = task->all->strides[input];
    size_t entry = entry_at(task, input, task->first_query + first, columns.from);
    size_t rows = size_min(PANEL, task->queries - first), count = columns.to - columns.from;
    uint8_t *staging = task->scratch->staging[0];
    if (strides[2] == 0) {
        task->kernels->convert.repeat(
            lines,
            entries_read(task->kernels, tensor, entry, strides[3], count, DTYPE_FP32, staging),
            sizeof(float), count, PANEL);
    } else if (tensor->dtype == DTYPE_FP32 && strides[3] == 1 && (ptrdiff_t)strides[2] > 0 &&
               rows == PANEL && count % PANEL == 0) {
        task->kernels->pack.transpose(lines, (const float *)tensor->data + entry,
                                      strides[2] * sizeof(float), count);
    } else {
        for (size_t i = 0; i < rows; i++, entry += strides[2])
            entries_copy(task->kernels, tensor, entry, strides[3], count, DTYPE_FP32,
                         staging + i * ROW_STRIDE);
        for (size_t i = rows; i < PANEL; i++)
            memset(staging + i * ROW_STRIDE, 0, count * sizeof(float));
        task->kernels->pack.transpose(lines, staging, ROW_STRIDE, count);
    }
}

// A product whose rows are the block's keys, or its values.
static LineProduct read_block(const Attendance *task, size_t input, size_t size) {
    const Tensor *tensor = task->all->head->inputs[input];
    const size_t *strides = task->all->strides[input];
    size_t entry = entry_at(task, input, task->block.from, 0);
    float *widened = (float *)task->scratch->expanded;
    LineProduct product = {widened, task->block.to - task->block.from,
                           size,    (ptrdiff_t)size,
                           1,       .lanes = task->queries};
    if (tensor->dtype == DTYPE_FP32) {
        product.numbers = (const float *)tensor->data + entry;
        product.row_step = (ptrdiff_t)strides[2];
        product.depth_step = (ptrdiff_t)strides[3];
        return product;
    }
    for (size_t i = 0; i < product.rows; i++, entry += strides[2])
        entries_copy(task->kernels, tensor, entry, strides[3], size, DTYPE_FP32,
                     widened + i * size);
    return product;
}

// The keys of the sequence that the task's queries from `first` to `last` may see.
static Span visible_keys(const Attendance *task, size_t first, size_t last) {
    const Attention *settings = task->all->settings;
    size_t lead = task->first_query + task->lead;
    Span span = {0, task->keys};
    if (settings->window && first + lead > settings->window)
        span.from = size_min(first + lead - settings->window, task->keys);
    if (settings->causal || settings->window)
        span.to =
            size_min(span.to, size_add(last + lead + 1, settings->causal ? 0 : settings->window));
    return span;
}

static void hide_unseen_keys(const Attendance *task) {
    Span block = task->block;
    if (visible_keys(task, task->queries - 1, 0).from <= block.from &&
        visible_keys(task, 0, 0).to >= block.to)
        return;
    for (size_t query = 0; query < task->queries; query++) {
        Span seen = visible_keys(task, query, query);
        float *lane = panel_of(task->scores, query) + query % PANEL;
        for (size_t key = block.from; key < size_min(seen.from, block.to); key++)
            lane[(key - block.from) * PANEL] = -INFINITY;
        for (size_t key = size_max(seen.to, block.from); key < block.to; key++)
            lane[(key - block.from) * PANEL] = -INFINITY;
    }
}

static void apply_rule(const Attendance *task, size_t rule) {
    const LaneKernels *lanes = task->kernels->lanes[DTYPE_FP32];
    ScoreRuleKind kind = task->all->settings->rules[rule].kind;
    float constant = (float)task->all->settings->rules[rule].number;
    size_t input = ATTENTION_RULES + rule, count = (task->block.to - task->block.from) * PANEL;
    float *operand = (float *)task->scratch->operand.bytes;
    for (size_t first = 0; first < task->queries; first += PANEL) {
        float *scores = panel_of(task->scores, first);
        if (task->all->head->inputs[input] && (first == 0 || task->all->strides[input][2]))
            load_lines(task, input, first, task->block, operand);
        if (kind == SCORE_ADD)
            lanes->binary(OP_ADD, scores, scores, operand, count);
        else if (kind == SCORE_TANH)
            lanes->unary(OP_TANH, scores, scores, count);
        else if (kind == SCORE_MULTIPLY)
            lanes->affine(scores, scores, count, 0, constant);
        else
            task->kernels->attention.replace(scores, operand, count, kind == SCORE_DROP, constant);
    }
}

static void attend_block(Attendance *task, bool is_first) {
    const Attending *all = task->all;
    const AttentionKernels *kernels = &task->kernels->attention;
    LineProduct keys = read_block(task, ATTENTION_K, all->key_size);
    keys.lines = task->query_lines;
    keys.sums = task->scores;
    kernels->multiply(&keys);
    for (size_t rule = 0; rule < all->settings->rule_count; rule++)
        apply_rule(task, rule);
    hide_unseen_keys(task);
    for (size_t first = 0; first < task->queries; first += PANEL)
        kernels->weigh(panel_of(task->scores, first), keys.rows, &task->softmax, first);
    LineProduct values = read_block(task, ATTENTION_V, all->value_size);
    kernels->multiply(&(LineProduct){values.numbers, values.depth, values.rows, values.depth_step,
                                     values.row_step, task->scores, task->results,
                                     is_first ? NULL : task->softmax.shrink, task->queries});
}

static void load_queries(Attendance *task) {
    const Attending *all = task->all;
    for (size_t first = 0; first < task->queries; first += PANEL) {
        float *lines = panel_of(task->query_lines, first);
        load_lines(task, ATTENTION_Q, first, (Span){0, all->key_size}, lines);
        task->kernels->lanes[DTYPE_FP32]->affine(lines, lines, all->key_size * PANEL, 0,
                                                 all->settings->scale);
    }
    for (size_t i = 0; i < MAX_QUERIES; i++) {
        task->softmax.highest[i] = -INFINITY;
        task->softmax.sum[i] = 0;
    }
}

// Turns a panel of results into rows, and hands them to the epilogue.
static void hand_over(const Attendance *task, size_t first) {
    const Attending *all = task->all;
    const Epilogue *epilogue = all->head->epilogue;
    uint8_t *square = task->scratch->staging[0];
    Tile tile = {square,
                 CACHE_LINE,
                 DTYPE_FP32,
                 task->batch * epilogue->chain.shape.dims[1] + task->origin + task->first_query +
                     first,
                 size_min(PANEL, task->queries - first),
                 .row_length = all->heads * all->value_size};
    for (size_t column = 0; column < all->value_size; column += PANEL) {
        task->kernels->pack.transpose(square, panel_of(task->results, first) + column * PANEL,
                                      CACHE_LINE, tile.rows);
        for (size_t i = 0; i < tile.rows; i++)
            if (all->settings->nan_gives_zeros && !(task->softmax.sum[first + i] > 0))
                memset(square + i * CACHE_LINE, 0, CACHE_LINE);
        tile.column = task->head * all->value_size + column;
        tile.columns = size_min(PANEL, all->value_size - column);
        epilogue_apply_tile(epilogue, &tile, task->scratch);
    }
}

static void attend_head(Attendance *task) {
    load_queries(task);
    Span span = visible_keys(task, 0, task->queries - 1);
    // Blocks end at fixed keys, so that a query's sums do not depend on the others of its task.
    for (size_t key = span.from; key < span.to; key = task->block.to) {
        task->block = (Span){key, size_min(round_up(key + 1, BLOCK_KEYS), span.to)};
        attend_block(task, key == span.from);
    }
    float reciprocals[MAX_QUERIES];
#pragma omp simd
    for (size_t i = 0; i < MAX_QUERIES; i++)
        reciprocals[i] = 1 / task->softmax.sum[i];
    task->kernels->attention.multiply(
        &(LineProduct){.rows = task->all->value_size,
                       .lines = task->scores,
                       .sums = task->results,
                       .factors = span.from < span.to ? reciprocals : NULL,
                       .lanes = task->queries});
    for (size_t first = 0; first < task->queries; first += PANEL)
        hand_over(task, first);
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

// Takes room for so many lines of every panel.
static QueryLines take_lines(float **memory, size_t lines) {
    QueryLines taken = {*memory, round_up(lines, PANEL) * PANEL};
    *memory += taken.panel_stride * (MAX_QUERIES / PANEL);
    return taken;
}

static void attend(void *context, size_t index, Scratch *scratch) {
    const Attending *all = context;
    float *memory = (float *)scratch->sums;
    Attendance task = {all, all->head->kernels, .scratch = scratch};
    task.query_lines = take_lines(&memory, all->key_size);
    task.scores = take_lines(&memory, BLOCK_KEYS);
    task.results = take_lines(&memory, all->value_size);
    size_t groups = ceil_div(all->heads, all->task_heads), first = index % groups * all->task_heads;
    locate(&task, index / groups);
    for (task.head = first; task.head < size_min(all->heads, first + all->task_heads); task.head++)
        attend_head(&task);
}

static bool check_reach(const Head *head, size_t longest) {
    for (size_t i = ATTENTION_RULES; i < head->node->input_count; i++) {
        const Tensor *operand = head->inputs[i];
        size_t reach = operand ? size_min(operand->shape.dims[2], operand->shape.dims[3]) : longest;
        if (reach < longest)
            return reach_refuse(head->node, longest, reach, head->error);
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
                       .heads = q[1],
                       .shared_heads = v[1],
                       .key_size = q[3],
                       .value_size = v[3],
                       .offsets = offsets ? offsets->data : NULL};
    for (size_t i = 0; i < head->node->input_count; i++)
        if (head->inputs[i])
            tensor_strides(head->inputs[i], all->strides[i]);
    size_t keys = v[2];
    if (offsets &&
        !(offsets_check(head->node, offsets, q[2], &keys, head->error) && check_reach(head, keys)))
        return NO_WORK;
    epilogue_expect_rows(head->epilogue, all->heads * all->value_size);
    size_t query_multiplies = size_max(keys, 1) * (q[3] + v[3]);
    all->task_queries = query_multiplies * MAX_QUERIES > LONG_TASK_MULTIPLIES ? PANEL : MAX_QUERIES;
    size_t blocks = offsets ? number_blocks(head, all) : q[0] * ceil_div(q[2], all->task_queries);
    size_t queries = round_up(ceil_div(q[0] * q[2], size_max(blocks, 1)), PANEL);
    size_t head_multiplies = queries * query_multiplies;
    all->task_heads = size_clamp(
        size_min(USUAL_TASK_MULTIPLIES / head_multiplies, all->heads * blocks / LEAST_TASKS), 1,
        all->heads);
    double head_us = 0.5 + 3 * (double)head_multiplies /
                               head->kernels->gemm[FAMILY_FP32][FORMAT_FP32].operations_per_us;
    return (Work){attend, all, .count = blocks * ceil_div(all->heads, all->task_heads),
                  .task_us = head_us * (double)all->task_heads};
}
