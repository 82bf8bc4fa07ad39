// What a GPU provides: memory, queues of copies and kernels, and the kernels. No call waits for it.
// The rest of this folder is the same for every such device.
//
// A call that fails leaves a fault behind, and nothing more is queued until take_fault has
// collected that. So a caller may make many calls, and check once.
// Only the compute thread may call these, except where it says otherwise.
#pragma once

#include "compute/gpu/primitives.h"

typedef struct {
    bool out_of_memory;
    const char *cause; // static; NULL if all went well
} GpuFault;

// X(name, Arguments): each queues its work. Pointers within the arguments are the GPU's.
// A device may lack scatter, walk_trees and couple. Jobs that need them then take the CPU.
#define GPU_KERNELS(X)                                                                             \
    X(map, GpuMap)                                                                                 \
    X(map_rows, GpuMap)                                                                            \
    X(fit_scales, GpuScaling)                                                                      \
    X(top_k, GpuTopK)                                                                              \
    X(sum_rows, GpuRowSums)                                                                        \
    X(select, GpuSelection)                                                                        \
    X(count, GpuArray)                                                                             \
    X(write_numbers, GpuNumbers)                                                                   \
    X(place, GpuPlacing)                                                                           \
    X(gather, GpuGather)                                                                           \
    X(scatter, GpuScatter)                                                                         \
    X(reduce, GpuReduction)                                                                        \
    X(scan, GpuReduction)                                                                          \
    X(attend, GpuAttention)                                                                        \
    X(walk_trees, GpuTrees)                                                                        \
    X(couple, GpuCoupling)                                                                         \
    X(move_rows, GpuRowMap)                                                                        \
    X(normalise_rows, GpuRowMap)

#define GPU_KERNEL_FIELD(name, Arguments) void (*(name))(const Arguments *);

typedef struct {
    const char *description; // for the log; NULL where the device's name says enough
    const char *warning;     // why it does not use all that it claims to have; NULL or empty
    bool lacks_fp64;         // it then computes the fp64 lane in fp32

    GpuFault (*take_fault)(void);
    bool (*has_fault)(void);

    // Any thread. The first is the cause of a fault that has made the GPU unusable, or NULL.
    const char *(*failure)(void);
    size_t (*memory_used)(void);
    size_t capacity; // of its memory, less what others held when it was opened

    // Memory for the kernels queued from now on. NULL after a fault.
    void *(*alloc)(size_t bytes);
    void (*fill)(void *block, size_t bytes, int byte); // up to a multiple of 16
    // Any thread. Kernels that are already queued may still use the block. Accepts NULL.
    void (*free)(void *block);

    // Copies a little, in its turn among the kernels. The source is free again at once.
    void (*send)(void *to, const void *from, size_t bytes);

    // Memory for uploads, which starts with the first `kept` bytes of `old`. Frees `old` on
    // success.
    void *(*grow_for_upload)(void *old, size_t kept, size_t bytes);
    // Both run beside the kernels. They queue as much as they have room for, and return how many
    // bytes that is. Kernels queued later see an upload, and a download sees those queued before.
    size_t (*upload)(void *to, const void *from, size_t bytes);
    size_t (*download)(const void *owner, void *to, const void *from, size_t bytes);
    // Delivers the downloads that have arrived, and tells whether any of the owner's are left.
    bool (*is_downloading)(const void *owner);
    void (*cancel_downloads)(const void *owner);

    // If the kernels before the last mark have run, marks the end of the queue and returns true.
    bool (*move_mark)(void);
    bool (*is_idle)(void);

    // These five are NULL in a device that cannot record.
    // Between the first two calls, kernels and fills are kept for `replay` and do not run. What
    // they allocate comes out of the scratch, and must all be freed. NULL after a fault.
    void (*begin_recording)(void *scratch, size_t bytes);
    void *(*end_recording)(void);
    void (*replay)(void *recording);
    void (*forget)(void *recording); // any thread; accepts NULL
    // Makes what is queued from now on wait for the downloads, so that it may write their sources.
    void (*follow_downloads)(void);

    GPU_KERNELS(GPU_KERNEL_FIELD)
    const char *(*multiply)(const GpuProduct *product); // returns a static name for the kernel

    // NULL in a device that has no kernels for codes. The first returns a new block. Its scales and
    // zero points are fp32, or have no data.
    void *(*shuffle_codes)(const GpuCodes *codes, GpuStrided values, GpuStrided scales,
                           GpuStrided zero_points);
    bool (*codes_fuse)(const GpuCodes *codes, DType row_dtype);
    void (*expand_codes)(const GpuCodes *codes, const void *shuffled, const GpuRows *out);

    // NULL in a device whose kernels are compiled ahead. The first says that a model will multiply
    // such codes. The second waits for all that the device has under way.
    void (*specialise)(const GpuCodes *codes, DType row_dtype, bool may_round_rows);
    void (*settle)(void);
} GpuDevice;

// For a device's copies to and from its staging memory. A large one is shared among threads.
void gpu_copy_on_host(void *to, const void *from, size_t bytes);

// NULL, with a static reason, where there is no GPU to use. It may be called again.
const GpuDevice *cuda_open(const char **absence);
const GpuDevice *opencl_open(const char *wanted, const char **absence);
