// Uploads, kernels and downloads have a stream each, so that they overlap. The GPU only ever
// touches our pinned staging buffers on the host, so a job may leave at any time.
#include "compute/cuda/gpu.cuh"

#include <atomic>
#include <string.h>

namespace {

constexpr size_t SLOTS = 16, SLOT_BYTES = 1 << 20;
constexpr double BACKLOG_US = 1000;

struct Slot {
    char *staging;
    cudaEvent_t copied;
    const void *owner; // this and the rest are for downloads; NULL once cancelled
    void *to;
    size_t bytes;
};

// A ring of slots on one stream.
struct Channel {
    cudaStream_t stream;
    Slot slots[SLOTS];
    size_t queued, delivered;
};

// Stored tensors outlive engines, so like CUDA's own context this lasts as long as the process.
struct {
    cudaMemPool_t pool;
    cudaStream_t stream;
    Channel up, down;
    cudaEvent_t handover, backlog;
    double work_us; // queued since `backlog`
    cudaError_t fault;
    std::atomic<const char *> failure;
} gpu;

bool create_event(cudaEvent_t *event) {
    return gpu_check(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
}

bool create_stream(cudaStream_t *stream) {
    return gpu_check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
}

bool create_channel(Channel &channel) {
    char *staging = nullptr;
    if (!create_stream(&channel.stream) || !gpu_check(cudaMallocHost(&staging, SLOTS * SLOT_BYTES)))
        return false;
    for (size_t i = 0; i < SLOTS; i++) {
        channel.slots[i].staging = staging + i * SLOT_BYTES;
        create_event(&channel.slots[i].copied);
    }
    return !gpu_has_fault();
}

const char *start() {
    int major = 0;
    cudaError_t status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    if (status == cudaErrorInsufficientDriver)
        return "NVIDIA's driver is missing or too old";
    if (status != cudaSuccess)
        return cudaGetErrorString(status);
    if (major < 8)
        return "the GPU's compute capability is below 8.0";
    uint64_t keep_all = UINT64_MAX;
    bool started =
        gpu_check(cudaDeviceGetDefaultMemPool(&gpu.pool, 0)) &&
        gpu_check(cudaMemPoolSetAttribute(gpu.pool, cudaMemPoolAttrReleaseThreshold, &keep_all)) &&
        create_stream(&gpu.stream) && create_event(&gpu.handover) && create_event(&gpu.backlog) &&
        create_channel(gpu.up) && create_channel(gpu.down);
    return started ? nullptr : cudaGetErrorString(gpu.fault);
}

bool has_passed(cudaEvent_t event) {
    cudaError_t status = cudaEventQuery(event);
    return status != cudaErrorNotReady && gpu_check(status);
}

// Makes what `later` is given from now on wait for what `earlier` holds.
void order(cudaStream_t earlier, cudaStream_t later) {
    gpu_check(cudaEventRecord(gpu.handover, earlier));
    gpu_check(cudaStreamWaitEvent(later, gpu.handover));
}

// Whole words, and never none: kernels store sub-byte values a word at a time.
void *allocate(size_t bytes, cudaStream_t stream) {
    void *block = nullptr;
    if (!gpu_has_fault())
        gpu_check(cudaMallocAsync(&block, round_up(size_max(bytes, 1), 16), stream));
    return gpu_has_fault() ? nullptr : block;
}

void copy(Channel &channel, void *to, const void *from, size_t bytes) {
    gpu_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, channel.stream));
    gpu_check(cudaEventRecord(channel.slots[channel.queued++ % SLOTS].copied, channel.stream));
}

// At most one round of the ring, which bounds the time that a call takes.
void deliver() {
    Channel &down = gpu.down;
    for (; down.delivered < down.queued; down.delivered++) {
        const Slot &slot = down.slots[down.delivered % SLOTS];
        if (!has_passed(slot.copied))
            return;
        if (slot.owner)
            memcpy(slot.to, slot.staging, slot.bytes);
    }
}

bool has_downloads(const void *owner) {
    for (size_t i = gpu.down.delivered; i < gpu.down.queued; i++)
        if (gpu.down.slots[i % SLOTS].owner == owner)
            return true;
    return false;
}

} // namespace

const char *gpu_open() {
    static const char *const absence = start();
    return absence;
}

cudaStream_t gpu_stream() {
    return gpu.stream;
}

bool gpu_check(cudaError_t status) {
    if (gpu.fault == cudaSuccess)
        gpu.fault = status;
    return !gpu_has_fault();
}

bool gpu_has_fault() {
    return gpu.fault != cudaSuccess;
}

GpuFault gpu_take_fault() {
    cudaError_t fault = gpu.fault;
    if (fault == cudaSuccess)
        return {};
    // An error that has broken the context comes back from every later call.
    cudaGetLastError();
    cudaError_t lasting = cudaStreamQuery(gpu.stream);
    gpu.fault = lasting == cudaErrorNotReady ? cudaSuccess : lasting;
    if (gpu_has_fault())
        gpu.failure = cudaGetErrorString(lasting);
    return {fault == cudaErrorMemoryAllocation, cudaGetErrorString(fault)};
}

const char *gpu_failure() {
    return gpu.failure;
}

size_t gpu_memory_used() {
    uint64_t bytes = 0;
    cudaMemPoolGetAttribute(gpu.pool, cudaMemPoolAttrUsedMemCurrent, &bytes);
    return bytes;
}

void *gpu_alloc(size_t bytes) {
    return allocate(bytes, gpu.stream);
}

void gpu_fill(void *block, size_t bytes, int byte) {
    if (!gpu_has_fault())
        gpu_check(cudaMemsetAsync(block, byte, round_up(bytes, 16), gpu.stream));
}

void *gpu_alloc_filled(size_t bytes, int byte) {
    void *block = gpu_alloc(bytes);
    gpu_fill(block, bytes, byte);
    return block;
}

void gpu_free(void *block) {
    if (block)
        cudaFreeAsync(block, gpu.stream);
}

void *gpu_grow_for_upload(void *old, size_t kept, size_t bytes) {
    void *block = allocate(bytes, gpu.up.stream);
    if (!block)
        return nullptr;
    if (kept)
        gpu_check(cudaMemcpyAsync(block, old, kept, cudaMemcpyDeviceToDevice, gpu.up.stream));
    order(gpu.up.stream, gpu.stream);
    gpu_free(old);
    return block;
}

size_t gpu_upload(void *to, const void *from, size_t bytes) {
    size_t done = 0;
    for (size_t i = 0; i < SLOTS && done < bytes; i++) {
        Slot &slot = gpu.up.slots[gpu.up.queued % SLOTS];
        if (!has_passed(slot.copied))
            break;
        size_t piece = size_min(SLOT_BYTES, bytes - done);
        memcpy(slot.staging, (const char *)from + done, piece);
        copy(gpu.up, (char *)to + done, slot.staging, piece);
        done += piece;
    }
    if (done)
        order(gpu.up.stream, gpu.stream);
    return done;
}

size_t gpu_download(const void *owner, void *to, const void *from, size_t bytes) {
    Channel &down = gpu.down;
    size_t done = 0;
    if (down.queued - down.delivered == SLOTS)
        deliver();
    while (done < bytes && down.queued - down.delivered < SLOTS && !gpu_has_fault()) {
        if (done == 0)
            order(gpu.stream, down.stream);
        Slot &slot = down.slots[down.queued % SLOTS];
        slot.owner = owner;
        slot.to = (char *)to + done;
        slot.bytes = size_min(SLOT_BYTES, bytes - done);
        copy(down, slot.staging, (const char *)from + done, slot.bytes);
        done += slot.bytes;
    }
    return done;
}

bool gpu_is_downloading(const void *owner) {
    if (has_downloads(owner))
        deliver();
    return has_downloads(owner);
}

void gpu_cancel_downloads(const void *owner) {
    if (!has_downloads(owner))
        return;
    for (Slot &slot : gpu.down.slots)
        if (slot.owner == owner)
            slot.owner = nullptr;
    order(gpu.down.stream, gpu.stream); // their sources are about to be freed
}

void gpu_note_work(double microseconds) {
    gpu.work_us += microseconds;
}

bool gpu_is_backlogged() {
    if (gpu.work_us < BACKLOG_US)
        return false;
    if (!has_passed(gpu.backlog))
        return true;
    gpu.work_us = 0;
    return !gpu_check(cudaEventRecord(gpu.backlog, gpu.stream));
}
