// How a kernel reaches any address, and its own arguments.
typedef struct {
    global uchar *at[HEAP_COUNT];
} Heaps;

typedef const Heaps *Memory;

INLINE global void *reach(Memory memory, ulong address) {
    return memory->at[(address >> HEAP_SHIFT) - 1] + (address & (((ulong)1 << HEAP_SHIFT) - 1));
}

#define EACH_HEAP(X)                                                                               \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define HEAP_PARAMETER(number) global uchar *heap##number,
#define HEAP_MEMBER(number) heap##number,

// Opens a kernel, in which `all` is its arguments. Those can be too large to be parameters.
// `extra` is an address or a number, for the few kernels that need one more.
#define KERNEL(name, Arguments)                                                                    \
    __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) kernel void name##_kernel(             \
        EACH_HEAP(HEAP_PARAMETER) ulong arguments, ulong extra) {                                  \
        const Heaps heaps = {{EACH_HEAP(HEAP_MEMBER)}};                                            \
        const Memory memory = &heaps;                                                              \
        const global Arguments *all = reach(memory, arguments);
#define END_KERNEL }

#define FOR_EACH(index, count)                                                                     \
    for (size_t index = get_global_id(0); index < (count); index += get_global_size(0))
#define FOR_EACH_GROUP(index, count)                                                               \
    for (size_t index = get_group_id(0); index < (count); index += get_num_groups(0))
#define FOR_EACH_IN_GROUP(index, count)                                                            \
    for (size_t index = get_local_id(0); index < (count); index += GROUP_SIZE)

// The sum or the largest of the group's values, for each of its members.
INLINE double over_group(local double *parts, double own, bool is_sum) {
    barrier(CLK_LOCAL_MEM_FENCE);
    parts[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    double result = parts[0];
    for (int i = 1; i < GROUP_SIZE; i++)
        result = is_sum ? result + parts[i] : fmax(result, parts[i]);
    return result;
}

// Whether this is the first stage to fail. Later ones may only be reading what that left.
INLINE bool fail_check(Memory memory, GpuCheck check) {
    global GpuVerdict *verdict = reach(memory, check.verdict);
    uint first = atomic_cmpxchg(&verdict->stage, 0, check.stage);
    return first == 0 || first == check.stage;
}

// Atomics have only 32 bits. So a kernel with indices notes where the first bad one is, and is
// launched again with `extra` set to write that index down. This ends that launch if all was well.
#define END_IF_ALL_WAS_WELL(check)                                                                 \
    if (extra && ((global GpuVerdict *)reach(memory, (check).verdict))->stage != (check).stage)    \
        return;

// Finds the place of an index, which may count from the end. False if it has none.
INLINE bool resolve_index(Memory memory, long index, bool has_sign, size_t position, size_t limit,
                          GpuCheck check, bool is_second_launch, size_t *place) {
    *place = index + (index < 0 && has_sign ? limit : 0);
    if (*place >= limit && fail_check(memory, check)) {
        global uint *words =
            (global uint *)((global GpuVerdict *)reach(memory, check.verdict))->index_halves;
        uint earliness = ~convert_uint_sat(position);
        if (atomic_max(&words[1], earliness) == earliness && is_second_launch) {
            words[0] = index;
            words[2] = (ulong)index >> 32;
        }
    }
    return *place < limit;
}
