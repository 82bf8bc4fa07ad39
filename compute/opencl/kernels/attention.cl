// Attention. A group takes one query of one head: its members score a key each, and then each
// weighs a few columns of those keys' values. So the scores are never all in memory.

// Queries and keys count within the sequence, which starts at row `origin` of its batch.
typedef struct {
    size_t batch, head, origin, keys, query;
    size_t own_key; // the one at the query's own place
} Query;

static Query find_query(Memory memory, const global GpuAttention *all, size_t index) {
    size_t row = index / all->heads, head = index % all->heads;
    if (!all->offsets) {
        size_t query = row % all->queries;
        return (Query){row / all->queries, head,  0,
                       all->keys,          query, query + max(all->keys - all->queries, 0)};
    }
    const global long *offsets = reach(memory, all->offsets);
    int low = 0;
    for (int high = all->sequences; high - low > 1;) {
        int middle = (low + high) / 2;
        *((size_t)offsets[middle] <= row ? &low : &high) = middle;
    }
    size_t origin = offsets[low];
    return (Query){0, head, origin, offsets[low + 1] - origin, row - origin, row - origin};
}

INLINE size_t start_in(const global GpuHeads *heads, size_t batch, size_t head, size_t row) {
    return batch * heads->strides[0] + head * heads->strides[1] + row * heads->strides[2];
}

INLINE float heads_at(Memory memory, const global GpuHeads *heads, size_t start, size_t column) {
    const global uchar *data = reach(memory, heads->data);
    size_t index = start + column * heads->strides[3];
    return heads->dtype == DTYPE_BOOL ? data[index] : load_float(heads->dtype, data, index);
}

static float setting(Code bits) {
    return to_real(DTYPE_FP64, bits);
}

static float score(Memory memory, const global GpuAttention *all, const Query *at,
                   const local float *query, size_t key_start, size_t key) {
    const global Attention *settings = &all->settings;
    if ((settings->causal && key > at->own_key) ||
        (settings->window && abs_diff(key, at->own_key) > settings->window))
        return -INFINITY;
    float sum = 0;
    for (int i = 0; i < all->key_size; i++)
        sum = fma(query[i], heads_at(memory, &all->k, key_start, i), sum);
    sum *= setting(settings->scale);
    for (size_t i = 0; i < settings->rule_count; i++) {
        const global GpuHeads *operand = &all->operands[i];
        size_t start = start_in(operand, at->batch, at->head, at->query);
        float given = operand->data ? heads_at(memory, operand, start, key) : 0;
        ScoreRuleKind kind = settings->rules[i].kind;
        sum = kind == SCORE_ADD        ? sum + given
              : kind == SCORE_MULTIPLY ? sum * setting(settings->rules[i].number)
              : kind == SCORE_TANH     ? tanh(sum)
              : (given == 0) == (kind == SCORE_KEEP) ? setting(settings->rules[i].number)
                                                     : sum;
    }
    return sum;
}

KERNEL(attend, GpuAttention)
    local float query[MAX_HEAD_SIZE], sums[MAX_HEAD_SIZE], scores[GROUP_SIZE];
    const size_t size = all->value_size, member = get_local_id(0);
    FOR_EACH_GROUP(index, all->out.count / size) {
        const Query at = find_query(memory, all, index);
        const size_t shared = at.head / (all->heads / all->shared_heads);
        FOR_EACH_IN_GROUP(i, all->key_size)
            query[i] = heads_at(memory, &all->q,
                                start_in(&all->q, at.batch, at.head, at.origin + at.query), i);
        FOR_EACH_IN_GROUP(i, size)
            sums[i] = 0;
        float largest = -INFINITY, total = 0;
        for (size_t first = 0; first < at.keys; first += GROUP_SIZE) {
            const size_t count = min(at.keys - first, (size_t)GROUP_SIZE), key = first + member;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (member < count)
                scores[member] = score(memory, all, &at, query,
                                       start_in(&all->k, at.batch, shared, at.origin + key), key);
            barrier(CLK_LOCAL_MEM_FENCE);
            float before = largest;
            for (size_t i = 0; i < count; i++)
                largest = fmax(largest, scores[i]);
            // Until a key is seen, the masked ones weigh 0 and not NaN.
            float center = largest == -INFINITY ? 0 : largest, fading = exp(before - center);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (member < count)
                scores[member] = exp(scores[member] - center);
            barrier(CLK_LOCAL_MEM_FENCE);
            total *= fading;
            for (size_t i = 0; i < count; i++)
                total += scores[i];
            FOR_EACH_IN_GROUP(column, size) {
                float sum = sums[column] * fading;
                for (size_t i = 0; i < count; i++) {
                    size_t start = start_in(&all->v, at.batch, shared, at.origin + first + i);
                    sum = fma(scores[i], heads_at(memory, &all->v, start, column), sum);
                }
                sums[column] = sum;
            }
        }
        bool is_void = at.keys == 0 || (all->settings.nan_gives_zeros && !(total > 0));
        FOR_EACH_IN_GROUP(column, size)
            store_float(all->out.dtype, reach(memory, all->out.data), index * size + column,
                        is_void ? 0 : sums[column] / total);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
END_KERNEL
