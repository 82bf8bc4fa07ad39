// Memory, copies, faults and recordings. Kernels run at once, but the device is slow to admit it.
#include "tests/gpu/fake/fake.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/gpu/repertoire.h"

enum { WORD = 16, COPY_BYTES = 1 << 20, MAX_DOWNLOADS = 4, POISON = 0xFF };
static const uintptr_t TAG = (uintptr_t)1 << 54;

typedef struct Launch {
    struct Launch *next;
    void (*run)(const void *arguments);
    max_align_t arguments[];
} Launch;

typedef struct {
    const void *owner;
    void *to, *copy;
    size_t bytes;
} Download;

FakeCounts fake_counts;
bool fake_holds_downloads;

static GpuDevice table;
static size_t limit;
static atomic_size_t used;
static GpuFault fault;
static _Atomic(const char *) failure;
static Download downloads[MAX_DOWNLOADS];
static size_t download_count, polls;

// It lasts as long as the process, and a leak checker cannot follow an address with a tag.
static void *volatile theatre;

static _Thread_local struct {
    char *scratch;
    size_t bytes, used, blocks;
    Launch *head, *last;
} recording;

void *fake_reach(const void *pointer) {
    assert(!pointer || (uintptr_t)pointer & TAG);
    return (void *)((uintptr_t)pointer & ~TAG); // NOLINT(performance-no-int-to-ptr)
}

void fake_set_memory(size_t bytes, bool is_secret) {
    limit = bytes;
    table.capacity = is_secret ? SIZE_MAX : bytes;
}

void fake_break(void) {
    fault = (GpuFault){false, "unspecified launch failure"};
}

static bool has_fault(void) {
    return fault.cause;
}

static GpuFault take_fault(void) {
    GpuFault taken = fault;
    if (taken.out_of_memory)
        fault = (GpuFault){0};
    else
        failure = taken.cause;
    return taken;
}

static const char *get_failure(void) {
    return failure;
}

static size_t memory_used(void) {
    return used;
}

static void *alloc(size_t bytes) {
    bytes = round_up(size_max(bytes, 1), WORD);
    bool fits = recording.scratch ? bytes <= recording.bytes - recording.used
                                  : size_add(used, bytes) <= limit;
    if (!has_fault() && !fits)
        fault = (GpuFault){true, "out of memory"};
    if (has_fault())
        return NULL;
    if (recording.scratch) {
        recording.blocks++;
        return recording.scratch + (recording.used += bytes) - bytes;
    }
    size_t *block = malloc(WORD + bytes);
    assert(block);
    used += *block = bytes;
    if (bytes == THEATRE_BYTES)
        theatre = block;
    return (char *)memset((char *)block + WORD, POISON, size_min(bytes, COPY_BYTES)) + TAG;
}

static void free_block(void *block) {
    if (!block)
        return;
    if ((uintptr_t)block - (uintptr_t)recording.scratch < recording.bytes) {
        recording.used = --recording.blocks ? recording.used : 0;
        return;
    }
    size_t *start = (size_t *)((char *)fake_reach(block) - WORD);
    used -= *start;
    free(start);
}

static void launch(void (*run)(const void *), const void *arguments, size_t bytes) {
    if (has_fault())
        return;
    if (!recording.scratch) {
        fake_counts.launches++;
        run(arguments);
        return;
    }
    Launch *kept = calloc(1, sizeof *kept + bytes);
    assert(kept);
    kept->run = run;
    memcpy(kept->arguments, arguments, bytes);
    recording.last = recording.last->next = kept;
}

#define LAUNCHER(name, Arguments)                                                                  \
    static void run_##name(const void *all) {                                                      \
        fake_##name(all);                                                                          \
    }                                                                                              \
    static void launch_##name(const Arguments *all) {                                              \
        launch(run_##name, all, sizeof *all);                                                      \
    }

typedef struct {
    void *block;
    size_t bytes;
    int byte;
} Filling;

static void fake_fill(const Filling *all) {
    memset(fake_reach(all->block), all->byte, round_up(all->bytes, WORD));
}

GPU_KERNELS(LAUNCHER)
LAUNCHER(multiply, GpuProduct)
LAUNCHER(fill, Filling)

static void fill(void *block, size_t bytes, int byte) {
    launch_fill(&(Filling){block, bytes, byte});
}

static const char *multiply(const GpuProduct *product) {
    launch_multiply(product);
    return "fake";
}

static void send(void *to, const void *from, size_t bytes) {
    assert(!recording.scratch);
    if (!has_fault() && bytes)
        memcpy(fake_reach(to), from, bytes);
}

static void *grow_for_upload(void *old, size_t kept, size_t bytes) {
    void *block = alloc(bytes);
    if (block) {
        send(block, fake_reach(old), kept);
        free_block(old);
    }
    return block;
}

static size_t upload(void *to, const void *from, size_t bytes) {
    bytes = has_fault() ? 0 : size_min(bytes, COPY_BYTES);
    send(to, from, bytes);
    return bytes;
}

// Every other time, the answer to a question about its progress is no.
static bool has_got_there(void) {
    return !has_fault() && polls++ % 2;
}

static void deliver(void) {
    for (Download *each = downloads; each < downloads + download_count; each++) {
        if (each->owner)
            gpu_copy_on_host(each->to, each->copy, each->bytes);
        free(each->copy);
    }
    download_count = 0;
}

static size_t download(const void *owner, void *to, const void *from, size_t bytes) {
    if (download_count == MAX_DOWNLOADS)
        deliver();
    if (has_fault())
        return 0;
    bytes = size_min(bytes, COPY_BYTES);
    void *copy = malloc(bytes);
    assert(copy);
    downloads[download_count++] =
        (Download){owner, to, memcpy(copy, fake_reach(from), bytes), bytes};
    return bytes;
}

static bool is_downloading(const void *owner) {
    if (!fake_holds_downloads && has_got_there())
        deliver();
    for (size_t i = 0; i < download_count; i++)
        if (downloads[i].owner == owner)
            return true;
    return false;
}

static void cancel_downloads(const void *owner) {
    for (size_t i = 0; i < download_count; i++)
        downloads[i].owner = downloads[i].owner == owner ? NULL : downloads[i].owner;
}

// A download has taken its copy already.
static void follow_downloads(void) {
}

static void begin_recording(void *scratch, size_t bytes) {
    recording.scratch = scratch;
    recording.bytes = bytes;
    recording.head = recording.last = calloc(1, sizeof(Launch));
    assert(recording.head);
}

static void forget(void *head) {
    for (Launch *each = head, *next; each; each = next) {
        next = each->next;
        free(each);
    }
}

static void *end_recording(void) {
    Launch *head = recording.head;
    assert(recording.blocks == 0);
    memset(&recording, 0, sizeof recording);
    fake_counts.recordings += !has_fault();
    if (!has_fault())
        return head;
    forget(head);
    return NULL;
}

static void replay(void *head) {
    fake_counts.replays++;
    for (const Launch *each = ((Launch *)head)->next; each && !has_fault(); each = each->next)
        each->run(each->arguments);
}

#define NAME_LAUNCHER(name, Arguments) .name = launch_##name,

static GpuDevice table = {.take_fault = take_fault,
                          .has_fault = has_fault,
                          .failure = get_failure,
                          .memory_used = memory_used,
                          .alloc = alloc,
                          .fill = fill,
                          .free = free_block,
                          .send = send,
                          .grow_for_upload = grow_for_upload,
                          .upload = upload,
                          .download = download,
                          .is_downloading = is_downloading,
                          .cancel_downloads = cancel_downloads,
                          .follow_downloads = follow_downloads,
                          .move_mark = has_got_there,
                          .is_idle = has_got_there,
                          .begin_recording = begin_recording,
                          .end_recording = end_recording,
                          .replay = replay,
                          .forget = forget,
                          .multiply = multiply,
                          GPU_KERNELS(NAME_LAUNCHER)};

const GpuDevice *cuda_open(const char **absence) {
    (void)absence;
    const char *bytes = getenv("FAKE_GPU_BYTES");
    if (limit == 0)
        fake_set_memory(bytes ? strtoull(bytes, NULL, 10) : (size_t)2 << 30, false);
    if (getenv("FAKE_GPU_BREAKS"))
        fake_break();
    return &table;
}
