// The kernels of compute/gpu/primitives.h.
#include "tests/gpu/fake/values.h"

#include <stdlib.h>

#include "compute/gpu/estimators.h"

static void put(const GpuArray *out, size_t index, Number number) {
    store(out->dtype, out->data, index, number);
}

void fake_select(const GpuSelection *all) {
    for (size_t i = 0; i < all->out.count; i++)
        put(&all->out, i,
            view_at(view_at(&all->condition, i).code ? &all->if_true : &all->if_false, i));
}

void fake_count(const GpuArray *all) {
    for (size_t i = 0; i < all->count; i++)
        put(all, i, (Number){DTYPE_INT64, i});
}

void fake_write_numbers(const GpuNumbers *all) {
    for (size_t i = 0; i < MAX_GPU_NUMBERS && all->first + i < all->out.count; i++)
        put(&all->out, all->first + i, (Number){DTYPE_INT64, (uint64_t)all->at[i]});
}

void fake_place(const GpuPlacing *all) {
    for (size_t i = 0; i < all->count; i++)
        put(&all->out, locate(&all->places, i), view_at(&all->values, i));
}

static bool find_place(const GpuIndices *indices, size_t position, size_t *place) {
    return resolve_index(view_at(&indices->view, position), indices->limit, indices->check, place);
}

void fake_gather(const GpuGather *all) {
    const GpuView *data = &all->data;
    for (size_t i = 0, place; i < all->out.count; i++)
        if (find_place(&all->indices, i, &place))
            put(&all->out, i, load(data->dtype, data->data, locate(data, i) + place * all->stride));
}

void fake_scatter(const GpuScatter *all) {
    for (size_t i = 0, place; i < all->count; i++) {
        if (!find_place(&all->places, i, &place))
            continue;
        Number update = view_at(&all->updates, i), old = load(all->out.dtype, all->out.data, place);
        put(&all->out, place,
            all->op == OP_CAST ? update
                               : binary(all->op, as(all->lane, old), as(all->lane, update)));
    }
}

static void reduce_cell(const GpuReduction *all, size_t cell, bool scans) {
    const int64_t *offsets = fake_reach(all->offsets);
    size_t outer = cell / all->inner,
           start = offsets ? (size_t)offsets[outer] : outer * all->length;
    size_t length = offsets ? (size_t)offsets[outer + 1] - start : all->length;
    bool finds_place = all->op == OP_ARG_MIN || all->op == OP_ARG_MAX;
    Number total = {all->lane, all->identity}, place = {DTYPE_INT64, 0};
    for (size_t i = 0; i < length; i++) {
        size_t position = (start + i) * all->inner + cell % all->inner;
        Number value = as(all->lane, view_at(&all->source, position));
        if (!finds_place) {
            total = binary(all->op == OP_MEAN ? OP_ADD : all->op, total, value);
        } else if (binary(all->op == OP_ARG_MIN ? OP_LT : OP_GT, value, total).code ||
                   (isnan(real(value)) && !isnan(real(total)))) {
            total = value;
            place.code = i;
        }
        if (scans)
            put(&all->out, position, total);
    }
    if (all->op == OP_MEAN)
        total = binary(OP_DIV, total, number_of(all->lane, (double)length));
    if (!scans)
        put(&all->out, cell, finds_place ? place : total);
}

void fake_reduce(const GpuReduction *all) {
    for (size_t cell = 0; cell < all->outer * all->inner; cell++)
        reduce_cell(all, cell, false);
}

void fake_scan(const GpuReduction *all) {
    for (size_t cell = 0; cell < all->outer * all->inner; cell++)
        reduce_cell(all, cell, true);
}

// Attention

// Queries and keys count within the sequence, which starts at row `origin` of its batch.
typedef struct {
    const GpuAttention *all;
    size_t batch, origin, queries, keys, head, query;
    double *key_rows, *value_rows;
} Query;

static double heads_at(const GpuHeads *heads, size_t batch, size_t head, size_t row,
                       size_t column) {
    const size_t *strides = heads->strides;
    return real(
        load(heads->dtype, heads->data,
             batch * strides[0] + head * strides[1] + row * strides[2] + column * strides[3]));
}

// The head's keys or values, for free.
static double *unpack_shared(const Query *at, const GpuHeads *heads, size_t size) {
    size_t head = at->head / (size_t)(at->all->heads / at->all->shared_heads);
    double *rows = room_for(at->keys * size, sizeof *rows);
    for (size_t i = 0; i < at->keys * size; i++)
        rows[i] = heads_at(heads, at->batch, head, at->origin + i / size, i % size);
    return rows;
}

static double score(const Query *at, const double *query, size_t key) {
    const GpuAttention *all = at->all;
    const Attention *settings = &all->settings;
    size_t own = at->query + (at->keys > at->queries ? at->keys - at->queries : 0);
    if ((settings->causal && key > own) ||
        (settings->window && (key > own ? key - own : own - key) > settings->window))
        return -INFINITY;
    double sum = 0;
    for (size_t i = 0; i < (size_t)all->key_size; i++)
        sum += query[i] * at->key_rows[key * (size_t)all->key_size + i] * settings->scale;
    for (size_t i = 0; i < settings->rule_count; i++) {
        const GpuHeads *operand = &all->operands[i];
        double given = operand->data ? heads_at(operand, at->batch, at->head, at->query, key) : 0;
        double constant = settings->rules[i].number;
        ScoreRuleKind kind = settings->rules[i].kind;
        sum = kind == SCORE_ADD                      ? (float)(sum + given)
              : kind == SCORE_MULTIPLY               ? sum * constant
              : kind == SCORE_TANH                   ? tanh(sum)
              : (given == 0) == (kind == SCORE_KEEP) ? constant
                                                     : sum;
    }
    return sum;
}

static void attend_query(const Query *at, double *weights) {
    const GpuAttention *all = at->all;
    double *query = room_for((size_t)all->key_size, sizeof *query);
    for (size_t i = 0; i < (size_t)all->key_size; i++)
        query[i] = heads_at(&all->q, at->batch, at->head, at->origin + at->query, i);
    for (size_t key = 0; key < at->keys; key++)
        weights[key] = score(at, query, key);
    free(query);
    normalise(OP_SOFTMAX, 0, weights, at->keys);
    size_t row = at->batch * (size_t)all->queries + at->origin + at->query;
    size_t size = (size_t)all->value_size, first = (row * (size_t)all->heads + at->head) * size;
    bool is_void = all->settings.nan_gives_zeros && isnan(weights[0]);
    for (size_t i = 0; i < size; i++) {
        double sum = 0;
        for (size_t key = 0; key < at->keys && !is_void; key++)
            sum += weights[key] * at->value_rows[key * size + i];
        put(&all->out, first + i, number_of(DTYPE_FP32, sum));
    }
}

void fake_attend(const GpuAttention *all) {
    const int64_t *offsets = fake_reach(all->offsets);
    double *weights = room_for((size_t)all->keys, sizeof *weights);
    for (size_t i = 0; i < (size_t)all->sequences; i++) {
        Query at = {all, i, 0, (size_t)all->queries, (size_t)all->keys, 0, 0, NULL, NULL};
        if (offsets) {
            at.batch = 0;
            at.origin = (size_t)offsets[i];
            at.queries = at.keys = (size_t)offsets[i + 1] - at.origin;
        }
        for (at.head = 0; at.head < (size_t)all->heads; at.head++) {
            at.key_rows = unpack_shared(&at, &all->k, (size_t)all->key_size);
            at.value_rows = unpack_shared(&at, &all->v, (size_t)all->value_size);
            for (at.query = 0; at.query < at.queries; at.query++)
                attend_query(&at, weights);
            free(at.key_rows);
            free(at.value_rows);
        }
    }
    free(weights);
}

// These two run the card's own code.

void fake_walk_trees(const GpuTrees *all) {
    GpuTrees own = *all;
    own.forest.nodes = fake_reach(all->forest.nodes);
    own.forest.weights = fake_reach(all->forest.weights);
    own.forest.roots = fake_reach(all->forest.roots);
    own.forest.grove_starts = fake_reach(all->forest.grove_starts);
    own.features = fake_reach(all->features);
    own.scores = fake_reach(all->scores);
    for (size_t i = 0; i < all->rows * all->forest.grove_count; i++)
        walk_grove(&own, i % all->rows, i / all->rows);
}

void fake_couple(const GpuCoupling *all) {
    GpuCoupling own = {fake_reach(all->pairs), all->rows, all->classes, fake_reach(all->shares),
                       fake_reach(all->slopes)};
    for (size_t row = 0; row < all->rows; row++)
        couple_row(&own, row);
}
