// Uploads, kernels and downloads have a stream each, so that they overlap. The GPU only ever
// touches our pinned staging buffers on the host, so a job may leave at any time.
#include "compute/cuda/gpu.cuh"

#include <atomic>
#include <string.h>

namespace {

constexpr size_t SLOTS = 16, SLOT_BYTES = 1 << 20;

// CUDA takes a copy of up to this from ordinary memory without waiting for the stream. A download
// that is as small arrives sooner if it needs no second stream.
constexpr size_t SMALL_BYTES = 64 << 10;

// Beyond this, such a copy takes the host longer than staging does.
constexpr size_t TINY_BYTES = 16 << 10;

struct Slot {
    char *staging;
    cudaEvent_t copied;
    const void *owner; // this and the rest are for downloads; NULL once cancelled
    char *to;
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
    cudaStream_t stream, recorder;
    Channel up, down;
    bool has_side_downloads; // on their own stream, since the kernels last followed it
    cudaEvent_t handover, mark;
    cudaError_t fault;
    std::atomic<const char *> failure;
} gpu;

// While kernels are being recorded. Other threads go on freeing memory meanwhile.
thread_local struct {
    char *start;
    size_t bytes, used, blocks;
} scratch;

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
        create_stream(&gpu.stream) && create_stream(&gpu.recorder) && create_event(&gpu.handover) &&
        create_event(&gpu.mark) && create_channel(gpu.up) && create_channel(gpu.down);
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

void *take_scratch(size_t bytes) {
    bytes = round_up(size_max(bytes, 1), 256);
    if (!gpu_check(bytes <= scratch.bytes - scratch.used ? cudaSuccess : cudaErrorMemoryAllocation))
        return nullptr;
    scratch.blocks++;
    return scratch.start + (scratch.used += bytes) - bytes;
}

void copy(Channel &channel, cudaStream_t stream, void *to, const void *from, size_t bytes) {
    gpu_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
    gpu_check(cudaEventRecord(channel.slots[channel.queued++ % SLOTS].copied, stream));
}

bool continues(const Slot &slot, const Slot &before) {
    return slot.owner == before.owner && slot.staging == before.staging + before.bytes &&
           slot.to == before.to + before.bytes;
}

// At most one round of the ring, which bounds the time that a call takes. Neighbours that have
// arrived go in one copy.
void deliver() {
    Channel &down = gpu.down;
    while (down.delivered < down.queued && has_passed(down.slots[down.delivered % SLOTS].copied)) {
        const Slot *first = &down.slots[down.delivered % SLOTS], *last = first;
        while (++down.delivered < down.queued && down.delivered % SLOTS > 0 &&
               continues(last[1], *last) && has_passed(last[1].copied))
            last++;
        if (first->owner)
            gpu_copy_on_host(first->to, first->staging, last->to + last->bytes - first->to);
    }
}

bool has_downloads(const void *owner) {
    for (size_t i = gpu.down.delivered; i < gpu.down.queued; i++)
        if (gpu.down.slots[i % SLOTS].owner == owner)
            return true;
    return false;
}

GpuFault take_fault() {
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

const char *failure() {
    return gpu.failure;
}

size_t memory_used() {
    uint64_t bytes = 0;
    cudaMemPoolGetAttribute(gpu.pool, cudaMemPoolAttrUsedMemCurrent, &bytes);
    return bytes;
}

void fill(void *block, size_t bytes, int byte) {
    if (!gpu_has_fault())
        gpu_check(cudaMemsetAsync(block, byte, round_up(bytes, 16), gpu_stream()));
}

// Through as many neighbouring slots as are free. Returns the bytes that those took.
size_t stage(cudaStream_t stream, char *to, const char *from, size_t bytes) {
    Slot *first = &gpu.up.slots[gpu.up.queued % SLOTS], *end = first;
    while (end < gpu.up.slots + SLOTS && (end - first) * SLOT_BYTES < bytes &&
           has_passed(end->copied))
        end++;
    bytes = size_min(bytes, (end - first) * SLOT_BYTES);
    gpu_copy_on_host(first->staging, from, bytes);
    for (size_t done = 0; done < bytes; done += SLOT_BYTES)
        copy(gpu.up, stream, to + done, first->staging + done, size_min(SLOT_BYTES, bytes - done));
    return bytes;
}

void send(void *to, const void *from, size_t bytes) {
    size_t done = bytes > TINY_BYTES ? stage(gpu.stream, (char *)to, (const char *)from, bytes) : 0;
    for (; done < bytes && !gpu_has_fault(); done += SMALL_BYTES)
        gpu_check(cudaMemcpyAsync((char *)to + done, (const char *)from + done,
                                  size_min(SMALL_BYTES, bytes - done), cudaMemcpyHostToDevice,
                                  gpu.stream));
}

void *grow_for_upload(void *old, size_t kept, size_t bytes) {
    void *block = allocate(bytes, gpu.up.stream);
    if (!block)
        return nullptr;
    if (kept)
        gpu_check(cudaMemcpyAsync(block, old, kept, cudaMemcpyDeviceToDevice, gpu.up.stream));
    order(gpu.up.stream, gpu.stream);
    gpu_free(old);
    return block;
}

size_t upload(void *to, const void *from, size_t bytes) {
    size_t done = stage(gpu.up.stream, (char *)to, (const char *)from, bytes);
    if (done)
        order(gpu.up.stream, gpu.stream);
    return done;
}

size_t download(const void *owner, void *to, const void *from, size_t bytes) {
    Channel &down = gpu.down;
    cudaStream_t stream = bytes <= SMALL_BYTES ? gpu.stream : down.stream;
    size_t done = 0;
    if (down.queued - down.delivered == SLOTS)
        deliver();
    while (done < bytes && down.queued - down.delivered < SLOTS && !gpu_has_fault()) {
        if (done == 0 && stream != gpu.stream) {
            order(gpu.stream, stream);
            gpu.has_side_downloads = true;
        }
        Slot &slot = down.slots[down.queued % SLOTS];
        slot.owner = owner;
        slot.to = (char *)to + done;
        slot.bytes = size_min(SLOT_BYTES, bytes - done);
        copy(down, stream, slot.staging, (const char *)from + done, slot.bytes);
        done += slot.bytes;
    }
    return done;
}

bool is_downloading(const void *owner) {
    if (has_downloads(owner))
        deliver();
    return has_downloads(owner);
}

void follow_downloads() {
    if (gpu.has_side_downloads)
        order(gpu.down.stream, gpu.stream);
    gpu.has_side_downloads = false;
}

void cancel_downloads(const void *owner) {
    if (!has_downloads(owner))
        return;
    for (Slot &slot : gpu.down.slots)
        if (slot.owner == owner)
            slot.owner = nullptr;
    follow_downloads(); // their sources are about to be freed
}

bool move_mark() {
    return has_passed(gpu.mark) && gpu_check(cudaEventRecord(gpu.mark, gpu.stream));
}

bool is_idle() {
    cudaError_t status = cudaStreamQuery(gpu.stream);
    return status != cudaErrorNotReady && gpu_check(status);
}

void begin_recording(void *memory, size_t bytes) {
    scratch = {(char *)memory, bytes, 0, 0};
    gpu_check(cudaStreamBeginCapture(gpu.recorder, cudaStreamCaptureModeRelaxed));
}

void *end_recording() {
    scratch = {};
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t recording = nullptr;
    if (gpu_check(cudaStreamEndCapture(gpu.recorder, &graph)))
        gpu_check(cudaGraphInstantiate(&recording, graph, 0));
    if (graph)
        cudaGraphDestroy(graph);
    return gpu_has_fault() ? nullptr : recording;
}

void replay(void *recording) {
    if (!gpu_has_fault())
        gpu_check(cudaGraphLaunch((cudaGraphExec_t)recording, gpu.stream));
}

void forget(void *recording) {
    if (recording)
        cudaGraphExecDestroy((cudaGraphExec_t)recording);
}

#define NAME_KERNEL(name, Arguments) gpu_##name,

GpuDevice make_table() {
    size_t available = 0, total = 0;
    cudaMemGetInfo(&available, &total);
    return {nullptr,
            nullptr,
            false,
            take_fault,
            gpu_has_fault,
            failure,
            memory_used,
            available,
            gpu_alloc,
            fill,
            gpu_free,
            send,
            grow_for_upload,
            upload,
            download,
            is_downloading,
            cancel_downloads,
            move_mark,
            is_idle,
            begin_recording,
            end_recording,
            replay,
            forget,
            follow_downloads,
            GPU_KERNELS(NAME_KERNEL) gpu_multiply,
            gpu_shuffle_codes,
            gpu_codes_fuse,
            gpu_expand_codes,
            nullptr,
            nullptr};
}

} // namespace

const GpuDevice *cuda_open(const char **absence) {
    static const char *const obstacle = start();
    if (obstacle) {
        *absence = obstacle;
        return nullptr;
    }
    static const GpuDevice table = make_table();
    return &table;
}

cudaStream_t gpu_stream() {
    return scratch.start ? gpu.recorder : gpu.stream;
}

bool gpu_check(cudaError_t status) {
    if (gpu.fault == cudaSuccess)
        gpu.fault = status;
    return !gpu_has_fault();
}

bool gpu_has_fault() {
    return gpu.fault != cudaSuccess;
}

void *gpu_alloc(size_t bytes) {
    return scratch.start ? take_scratch(bytes) : allocate(bytes, gpu.stream);
}

void *gpu_alloc_set(size_t bytes, int byte) {
    void *block = gpu_alloc(bytes);
    fill(block, bytes, byte);
    return block;
}

void gpu_free(void *block) {
    if (!block)
        return;
    if ((uintptr_t)block - (uintptr_t)scratch.start >= scratch.bytes)
        cudaFreeAsync(block, gpu.stream);
    else if (--scratch.blocks == 0)
        scratch.used = 0;
}
