// What both attention kernels share. A block takes some queries of one head past the keys that
// they may see, and keeps a running softmax for each, so the scores are never in memory.
#pragma once

#include "compute/cuda/activations.cuh"
#include "compute/cuda/floats.cuh"
#include "compute/cuda/number.cuh"

// For any floats in any layout.
void attend_in_fp32(const GpuAttention &all);

// With offsets, sequence i has the groups of queries from offsets[i] / QUERIES + i on. That is
// room enough for it, and needs no table.
template <int QUERIES> unsigned count_blocks(const GpuAttention &all) {
    return all.heads * (all.offsets ? all.queries / QUERIES + all.sequences
                                    : ceil_div(all.queries, QUERIES) * all.sequences);
}

// A block's work. Queries and keys count within the sequence, which starts at row `origin`.
template <int QUERIES> struct Attendance {
    const GpuAttention &all;
    int batch = 0, origin = 0, head, first_query, queries, keys;
    int lead;        // how many more keys than queries the sequence has
    int back, ahead; // how far a query sees

    __device__ explicit Attendance(const GpuAttention &all)
        : all(all), head(blockIdx.x % all.heads), queries(all.queries), keys(all.keys) {
        int group = blockIdx.x / all.heads;
        if (const int64_t *offsets = all.offsets) {
            int low = find_sequence(group);
            origin = offsets[low];
            queries = keys = offsets[low + 1] - origin;
            first_query = (group - origin / QUERIES - low) * QUERIES;
        } else {
            int groups = (queries + QUERIES - 1) / QUERIES;
            batch = group / groups;
            first_query = batch < all.sequences ? group % groups * QUERIES : queries;
        }
        lead = max(keys - queries, 0);
        size_t window = all.settings.window;
        back = window ? min(window, (size_t)max(queries, keys)) : max(queries, keys);
        ahead = all.settings.causal ? 0 : back;
    }

    // The lanes of a warp search side by side, as each step waits for memory.
    __device__ int find_sequence(int group) const {
        int low = 0;
        for (int span = all.sequences, step; span > 1; span = step) {
            step = (span + WARP - 1) / WARP;
            int own = low + threadIdx.x % WARP * step;
            bool has_begun = own < all.sequences && (int)all.offsets[own] / QUERIES + own <= group;
            low += (__popc(__ballot_sync(ALL_LANES, has_begun)) - 1) * step;
        }
        return low;
    }

    __device__ bool is_idle() const {
        return first_query >= queries;
    }

    __device__ int first_key(int query) const {
        return max(query + lead - back, 0);
    }

    __device__ int end_key(int query) const {
        return min((unsigned)(query + lead) + ahead + 1, (unsigned)keys);
    }

    // The entry at which this head's part of the sequence starts.
    __device__ size_t start(const GpuHeads &heads, bool is_shared) const {
        int own = is_shared ? head / (all.heads / all.shared_heads) : head;
        return batch * heads.strides[0] + own * heads.strides[1] + origin * heads.strides[2];
    }

    __device__ size_t result_start(int query) const {
        return (((size_t)batch * all.queries + origin + query) * all.heads + head) * all.value_size;
    }

    // `for_each` calls its argument with each score, and with its query and key. Those may lie
    // beyond the ends.
    template <typename ForEach>
    __device__ __forceinline__ void apply_rules(ForEach for_each) const {
#pragma unroll 1
        for (size_t i = 0; i < all.settings.rule_count; i++) {
            const GpuHeads &operand = all.operands[i];
            ScoreRuleKind kind = all.settings.rules[i].kind;
            float constant = all.settings.rules[i].number;
            size_t first = batch * operand.strides[0] + head * operand.strides[1];
            size_t down = operand.strides[2], across = operand.strides[3];
            auto with_operand = [&](auto number, auto change) {
                const auto *data = (const decltype(number) *)operand.data + first;
                for_each([&](float &score, int query, int key) {
                    change(score,
                           data[min(query, queries - 1) * down + min(key, keys - 1) * across]);
                });
            };
            if (kind == SCORE_ADD)
                with_float_type(operand.dtype, [&](auto number) {
                    with_operand(number, [](float &score, float bias) { score += bias; });
                });
            else if (kind == SCORE_MULTIPLY)
                for_each([&](float &score, int, int) { score *= constant; });
            else if (kind == SCORE_TANH)
                for_each([](float &score, int, int) { score = tanhf(score); });
            else
                with_operand(uint8_t{}, [&](float &score, uint8_t is_set) {
                    score = !is_set == (kind == SCORE_KEEP) ? constant : score;
                });
        }
    }

    // A query's result is its weighted values over the sum of the weights, unless it is all zeros.
    __device__ bool gives_zeros(float sum) const {
        return keys == 0 || (all.settings.nan_gives_zeros && !(sum > 0));
    }
};

// A query's softmax so far. Its weights are 2^(rate * (score - base)).
struct RunningSoftmax {
    float largest = -INFINITY, base = 0, sum = 0;

    // Returns what the earlier weights must be multiplied by.
    __device__ float raise(float score, float rate = LOG2_E) {
        float before = largest;
        largest = fmaxf(largest, score);
        base = largest == -INFINITY ? 0 : largest;
        float shrink = quick_exp2((before - base) * rate);
        sum *= shrink;
        return shrink;
    }

    __device__ float weigh(float score, float rate = LOG2_E) {
        float weight = quick_exp2((score - base) * rate);
        sum += weight;
        return weight;
    }
};
