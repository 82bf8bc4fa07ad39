// The best k of a row lie in the k groups of columns that have the best leaders. So one pass finds
// each group's leader, and only the leaders and the members of those k groups are ranked. Entries
// are totally ordered, so the outcome does not depend on timing.
#include "compute/cuda/number.cuh"

namespace {

constexpr int TILE = 2048;          // entries that one block sorts in shared memory
constexpr int LOADS = 8;            // that a thread has in flight
constexpr size_t NOBODY = SIZE_MAX; // the column of a place that nothing fills
constexpr uint64_t SIGN = 1ULL << 63;

constexpr size_t FEW = 64; // up to this k, picking the best beats sorting

struct alignas(16) Entry {
    uint64_t key; // larger is better; 0 for NaN
    size_t column;
};

// Each row's entries, padded to a power of two.
struct Lists {
    Entry *entries;
    size_t length;
};

struct Search : GpuTopK {
    const uint8_t *excluded; // for each column, or NULL
    size_t group;            // columns in each
};

__device__ bool beats(Entry a, Entry b) {
    return a.key > b.key || (a.key == b.key && a.column < b.column);
}

__device__ uint32_t key_of(float value, bool smallest) {
    int bits = __float_as_int((smallest ? -value : value) + 0.0F); // which turns -0 into 0
    return isnan(value) ? 0 : (unsigned)(bits ^ (bits >> 31 | INT32_MIN));
}

__device__ uint64_t key_of(double value, bool smallest) {
    int64_t bits = __double_as_longlong((smallest ? -value : value) + 0.0);
    return isnan(value) ? 0 : bits ^ (bits >> 63 | SIGN);
}

__device__ uint64_t key_of(uint64_t value, bool smallest) {
    return smallest ? ~value : value;
}

__device__ uint64_t key_of(int64_t value, bool smallest) {
    return key_of(value ^ SIGN, smallest);
}

__device__ __noinline__ bool passes_filters(const Search &search, size_t row, size_t column) {
    size_t position = (search.first_row + row) * search.scores.columns + column;
    return !(search.excluded && search.excluded[column]) &&
           (!search.mask.dtype || read(search.mask, position, DTYPE_BOOL));
}

__device__ bool is_eligible(const Search &search, size_t row, size_t column) {
    return (!search.excluded && !search.mask.dtype) || passes_filters(search, row, column);
}

__device__ Entry best_of_warp(Entry best) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        Entry other = {__shfl_xor_sync(ALL_LANES, best.key, distance),
                       __shfl_xor_sync(ALL_LANES, best.column, distance)};
        best = beats(other, best) ? other : best;
    }
    return best;
}

// A warp for each group. This is the one pass over all scores, so it keeps to 32 bits where it can.
template <typename Score, bool FILTERED>
__global__ void find_leaders(const __grid_constant__ Search search, Lists leaders) {
    FOR_EACH(thread, search.rows * leaders.length * WARP) {
        size_t row = thread / WARP >> (__ffsll(leaders.length) - 1),
               columns = search.scores.columns;
        size_t first = min((thread / WARP & (leaders.length - 1)) * search.group, columns);
        const Score *scores = (const Score *)search.scores.data + row * columns + first;
        int count = min(search.group, columns - first), best = -1;
        decltype(key_of(Score(), false)) best_key = 0;
        // Backwards, so that the last of equal keys to be seen has the lowest column.
        for (int at = count - 1 - thread % WARP; at >= 0; at -= LOADS * WARP) {
            Score loaded[LOADS];
#pragma unroll
            for (int i = 0; i < LOADS; i++)
                loaded[i] = at >= i * WARP ? scores[at - i * WARP] : 0;
#pragma unroll
            for (int i = 0; i < LOADS; i++) {
                auto key = key_of(loaded[i], search.smallest);
                if (at >= i * WARP && key >= best_key &&
                    (!FILTERED || passes_filters(search, row, first + at - i * WARP))) {
                    best_key = key;
                    best = at - i * WARP;
                }
            }
        }
        Entry leader = best_of_warp({best_key, best < 0 ? NOBODY : first + best});
        if (thread % WARP == 0)
            leaders.entries[thread / WARP] = leader;
    }
}

// Each warp picks the best k, in order, from `span` entries, and fills `places` with them.
__global__ void pick_best(const Entry *entries, size_t warps, int span, int k, int places,
                          Entry *out) {
    FOR_EACH(thread, warps * WARP) {
        int lane = thread % WARP;
        Entry held[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++)
            held[i] = lane + i * WARP < span ? entries[thread / WARP * span + lane + i * WARP]
                                             : Entry{0, NOBODY};
        for (int place = 0; place < places; place++) {
            Entry best = {0, NOBODY};
            if (place < k) {
#pragma unroll
                for (Entry entry : held)
                    best = beats(entry, best) ? entry : best;
                best = best_of_warp(best);
#pragma unroll
                for (Entry &entry : held)
                    entry = entry.column == best.column ? Entry{0, NOBODY} : entry;
            }
            if (lane == 0)
                out[thread / WARP * places + place] = best;
        }
    }
}

// The members of the groups of the first k leaders; without leaders, every column.
template <typename Score>
__global__ void list_candidates(const __grid_constant__ Search search, Lists leaders, Lists out) {
    FOR_EACH(i, search.rows * out.length) {
        size_t row = i / out.length, column = i % out.length, columns = search.scores.columns;
        if (leaders.entries) {
            size_t rank = column / search.group;
            size_t leader = rank < search.values.columns
                                ? leaders.entries[row * leaders.length + rank].column
                                : NOBODY;
            column =
                leader == NOBODY ? NOBODY : leader - leader % search.group + column % search.group;
        }
        const Score *scores = (const Score *)search.scores.data + row * columns;
        out.entries[i] = column < columns && is_eligible(search, row, column)
                             ? Entry{key_of(scores[column], search.smallest), column}
                             : Entry{0, NOBODY};
    }
}

// One comparison of a bitonic sort, in which runs of `run` entries are being merged. `origin` is
// the place of entries[0] among all the lists.
__device__ void exchange(Entry *entries, size_t origin, size_t pair, size_t distance, size_t run,
                         size_t length) {
    size_t low = 2 * pair - (pair & (distance - 1));
    Entry a = entries[low], b = entries[low + distance];
    bool best_first = ((origin + low) & (length - 1) & run) == 0;
    if (beats(b, a) == best_first) {
        entries[low] = b;
        entries[low + distance] = a;
    }
}

__global__ void exchange_far(Lists lists, size_t pairs, size_t distance, size_t run) {
    FOR_EACH(pair, pairs) {
        exchange(lists.entries, 0, pair, distance, run, lists.length);
    }
}

// All the comparisons within a tile, for runs from `first_run` to `last_run`.
__global__ void __launch_bounds__(TILE / 2)
    exchange_near(Lists lists, size_t total, size_t first_run, size_t last_run) {
    __shared__ Entry tile[TILE];
    await_earlier_kernels();
    size_t size = 2 * blockDim.x;
    for (size_t origin = blockIdx.x * size; origin < total; origin += gridDim.x * size) {
        for (size_t i = threadIdx.x; i < size; i += blockDim.x)
            tile[i] = lists.entries[origin + i];
        for (size_t run = first_run; run <= last_run; run *= 2) {
            for (unsigned distance = min(run, size) / 2; distance > 0; distance /= 2) {
                __syncthreads();
                exchange(tile, origin, threadIdx.x, distance, run, lists.length);
            }
        }
        __syncthreads();
        for (size_t i = threadIdx.x; i < size; i += blockDim.x)
            lists.entries[origin + i] = tile[i];
    }
}

__global__ void write_places(const __grid_constant__ Search search, Lists sorted) {
    const GpuRows &scores = search.scores, &values = search.values;
    FOR_EACH(i, search.rows * values.columns) {
        size_t row = i / values.columns, place = search.first_row * values.columns + i;
        size_t column = sorted.entries[row * sorted.length + i % values.columns].column;
        Code score =
            column == NOBODY ? 0 : load(scores.dtype, scores.data, row * scores.columns + column);
        store(values.dtype, values.data, place, convert(values.dtype, scores.dtype, score));
        search.indices[place] = column;
    }
}

__global__ void mark_columns(const __grid_constant__ GpuView columns, size_t count,
                             uint8_t *excluded, bool mark) {
    FOR_EACH(i, count) {
        excluded[read(columns, i, DTYPE_INT64)] = mark;
    }
}

size_t power_of_two_from(size_t least) {
    size_t power = 2;
    while (power < least)
        power *= 2;
    return power;
}

Lists create_lists(size_t rows, size_t least) {
    size_t length = power_of_two_from(least);
    return {(Entry *)gpu_alloc(rows * length * sizeof(Entry)), length};
}

void sort(Lists lists, size_t rows) {
    size_t total = rows * lists.length, tile = size_min(lists.length, TILE);
    launch(exchange_near, total / tile, tile / 2, lists, total, 2, tile);
    for (size_t run = 2 * tile; run <= lists.length; run *= 2) {
        for (size_t distance = run / 2; distance >= tile; distance /= 2)
            launch_each(exchange_far, total / 2, lists, total / 2, distance, run);
        launch(exchange_near, total / tile, tile / 2, lists, total, run, run);
    }
}

// Returns lists that start with the best k in order. They replace those given.
Lists rank(Lists lists, size_t rows, size_t k) {
    if (k > FEW) {
        sort(lists, rows);
        return lists;
    }
    size_t span = size_min(lists.length, LOADS * WARP), parts = lists.length / span;
    size_t places = power_of_two_from(k);
    Lists best = create_lists(rows, parts * places);
    launch_each(pick_best, rows * parts * WARP, lists.entries, rows * parts, span, k, places,
                best.entries);
    gpu_free(lists.entries);
    return parts == 1 ? best : rank(best, rows, k);
}

template <typename Score> void select_best(Search search) {
    size_t rows = search.rows, columns = search.scores.columns, k = search.values.columns;
    // This makes the two lists about equally long.
    search.group = power_of_two_from(sqrt((double)columns / k));
    Lists leaders = {};
    if (columns > TILE && search.group >= WARP / 2) {
        leaders = create_lists(rows, ceil_div(columns, search.group) + k);
        bool filtered = search.excluded || search.mask.dtype;
        launch_each(filtered ? find_leaders<Score, true> : find_leaders<Score, false>,
                    rows * leaders.length * WARP, search, leaders);
        leaders = rank(leaders, rows, k);
    }
    Lists candidates = create_lists(rows, leaders.entries ? k * search.group : columns);
    launch_each(list_candidates<Score>, rows * candidates.length, search, leaders, candidates);
    candidates = rank(candidates, rows, k);
    launch_each(write_places, rows * k, search, candidates);
    gpu_free(leaders.entries);
    gpu_free(candidates.entries);
}

} // namespace

void gpu_top_k(const GpuTopK *top) {
    uint8_t *excluded = nullptr;
    if (top->allow.dtype || top->deny.dtype) {
        excluded = (uint8_t *)gpu_alloc_set(top->scores.columns, top->allow.dtype != DTYPE_NONE);
        launch_each(mark_columns, top->allow_count, top->allow, top->allow_count, excluded, false);
        launch_each(mark_columns, top->deny_count, top->deny, top->deny_count, excluded, true);
    }
    Search search = {*top, excluded, 0};
    switch (top->scores.dtype) {
    case DTYPE_FP32: select_best<float>(search); break;
    case DTYPE_FP64: select_best<double>(search); break;
    case DTYPE_INT64: select_best<int64_t>(search); break;
    default: select_best<uint64_t>(search); break;
    }
    gpu_free(excluded);
}
