// top_k, as a merge sort whose lists are cut to k. Each launch merges pairs of lists.

enum { IS_NAN = 1, IS_EXCLUDED = 2, STANDING_SHIFT = 62 };

// Numbers that are ordered as the scores are.
static ulong key_of(DType dtype, Code score) {
    const ulong sign = (ulong)1 << 63;
    if (!is_float(dtype))
        return is_signed(dtype) ? score ^ sign : score;
    score <<= dtype == DTYPE_FP32 ? 32 : 0;
    return score > sign ? ~score : score | sign;
}

INLINE bool comes_before(Ranked a, Ranked b) {
    return a.key == b.key || (a.column | b.column) >> STANDING_SHIFT ? a.column < b.column
                                                                     : a.key < b.key;
}

// `extra` is whether the list is `deny`.
KERNEL(mark_columns, Ranking)
    global uchar *is_excluded = reach(memory, all->is_excluded);
    FOR_EACH(i, extra ? all->top.deny_count : all->top.allow_count)
        is_excluded[view_at(memory, extra ? &all->top.deny : &all->top.allow, i, DTYPE_INT64)] =
            extra;
END_KERNEL

KERNEL(list_scores, Ranking)
    const GpuRows scores = all->top.scores;
    const global uchar *is_excluded = reach(memory, all->is_excluded);
    global Ranked *lists = reach(memory, all->lists);
    FOR_EACH(i, all->rows * scores.columns) {
        size_t column = i % scores.columns, at = all->first * scores.columns + i;
        Code score = load(scores.dtype, reach(memory, scores.data), at);
        bool is_masked = all->top.mask.dtype &&
                         !view_at(memory, &all->top.mask, all->top.first_row * scores.columns + at,
                                  DTYPE_BOOL);
        ulong standing = is_excluded[column] || is_masked              ? IS_EXCLUDED
                         : decode(scores.dtype, score).kind == NO_NUMBER ? IS_NAN
                                                                         : 0;
        ulong key = key_of(scores.dtype, score);
        lists[i] = (Ranked){all->top.smallest ? key : ~key, standing << STANDING_SHIFT | column};
    }
END_KERNEL

// A list stands for `extra` columns, and starts where they do. Each entry finds its own rank.
KERNEL(merge_lists, Ranking)
    const size_t columns = all->top.scores.columns, k = all->top.values.columns, span = extra;
    const size_t length = min(span, k), each_row = (columns + span - 1) / span * length;
    FOR_EACH(i, all->rows * each_row) {
        const global Ranked *row = (global Ranked *)reach(memory, all->lists) + i / each_row * columns;
        global Ranked *merged = (global Ranked *)reach(memory, all->merged) + i / each_row * columns;
        size_t list = i % each_row / length, own = i % length, other = (list ^ 1) * span;
        if (list * span + own >= columns)
            continue;
        Ranked entry = row[list * span + own];
        size_t ahead = 0;
        for (size_t end = other < columns ? min(length, columns - other) : 0; ahead < end;) {
            size_t middle = (ahead + end) / 2;
            if (comes_before(row[other + middle], entry))
                ahead = middle + 1;
            else
                end = middle;
        }
        if (own + ahead < k)
            merged[list / 2 * 2 * span + own + ahead] = entry;
    }
END_KERNEL

KERNEL(write_top, Ranking)
    const GpuRows scores = all->top.scores, values = all->top.values;
    const global Ranked *lists = reach(memory, all->lists);
    FOR_EACH(i, all->rows * values.columns) {
        size_t row = i / values.columns, place = i % values.columns;
        size_t at = (all->top.first_row + all->first) * values.columns + i;
        ulong found = place < scores.columns ? lists[row * scores.columns + place].column : ULONG_MAX;
        bool exists = found >> STANDING_SHIFT < IS_EXCLUDED;
        size_t column = found & low_bits(STANDING_SHIFT);
        Code score = exists ? load(scores.dtype, reach(memory, scores.data),
                                   (all->first + row) * scores.columns + column)
                            : 0;
        store(values.dtype, reach(memory, values.data), at,
              convert(values.dtype, scores.dtype, score));
        store(DTYPE_INT64, reach(memory, all->top.indices), at, exists ? column : ULONG_MAX);
    }
END_KERNEL
