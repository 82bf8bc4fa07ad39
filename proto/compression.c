// Runs whole buffers through zlib.
#include "proto/compression.h"

#include <strings.h>
#include <zlib.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/base/pace.h"

const char *const CODING_NAMES[CODING_COUNT] = {"identity", "gzip", "deflate"};

static const char HEADER[] = "Content-Encoding";

// What zlib wants added to the window's size to select gzip's wrapper, and its default for memory.
enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };

enum { LEAST_ROOM = 16 << 10 };

// zlib takes about a millisecond to read or to write so much.
enum { STEP_BYTES = 64 << 10 };

bool compression_read_coding(const char *header, Coding *coding, Error *error) {
    const char *name = header && *header ? header : CODING_NAMES[CODING_IDENTITY];
    if (strcasecmp(name, "x-gzip") == 0)
        name = CODING_NAMES[CODING_GZIP];
    for (int known = 0; known < CODING_COUNT; known++) {
        if (strcasecmp(name, CODING_NAMES[known]) == 0) {
            *coding = known;
            return true;
        }
    }
    return fail(error, ERROR_BAD_REQUEST, HEADER,
                "%s is \"%.40s\"; send the body as gzip, as deflate or uncompressed", HEADER, name);
}

typedef struct {
    z_stream stream;
    const Buffer *in;
    size_t taken;
    Buffer out;
} Pump;

static void *allocate(void *context, uInt count, uInt size) {
    (void)context;
    return memory_alloc(size_mul(count, size));
}

static void release(void *context, void *block) {
    (void)context;
    memory_free(block);
}

static Pump pump_from(const Buffer *in) {
    return (Pump){.stream = {.zalloc = allocate, .zfree = release}, .in = in};
}

// One call of inflate or deflate, which makes `most` bytes at most.
static int pump_once(Pump *pump, int (*work)(z_streamp, int), int last_flush, size_t most) {
    z_stream *stream = &pump->stream;
    char *room = buffer_reserve(&pump->out, size_min(LEAST_ROOM, most));
    if (!room || !pace())
        return Z_MEM_ERROR;
    size_t left = pump->in->size - pump->taken;
    uInt given = size_min(left, STEP_BYTES);
    uInt space = size_min(size_min(pump->out.capacity - pump->out.size, most), STEP_BYTES);
    stream->next_in = left ? (Bytef *)pump->in->bytes + pump->taken : NULL;
    stream->avail_in = given;
    stream->next_out = (Bytef *)room;
    stream->avail_out = space;
    int status = work(stream, given == left ? last_flush : Z_NO_FLUSH);
    pump->taken += given - stream->avail_in;
    pump->out.size += space - stream->avail_out;
    return status;
}

static bool settle(Pump *pump, Buffer *buffer, bool done) {
    buffer_clear(done ? buffer : &pump->out);
    if (done)
        *buffer = pump->out;
    return done;
}

// "deflate" means zlib's wrapper, but some clients leave the wrapper out.
static int window_to_read(const Buffer *body, Coding coding) {
    if (coding == CODING_GZIP)
        return MAX_WBITS + GZIP_WRAPPER;
    const uint8_t *start = (const uint8_t *)body->bytes;
    bool wrapped =
        body->size >= 2 && (start[0] & 0x8F) == Z_DEFLATED && (start[0] << 8 | start[1]) % 31 == 0;
    return wrapped ? MAX_WBITS : -MAX_WBITS;
}

static bool inflate_all(Pump *pump, Coding coding, size_t max_bytes, Error *error) {
    int status = inflateInit2(&pump->stream, window_to_read(pump->in, coding));
    while (status == Z_OK && pump->out.size <= max_bytes) {
        status = pump_once(pump, inflate, Z_NO_FLUSH, size_add(max_bytes - pump->out.size, 1));
        // A gzip file may be several, one after another.
        if (status == Z_STREAM_END && coding == CODING_GZIP && pump->taken < pump->in->size)
            status = inflateReset(&pump->stream);
    }
    if (pump->out.size > max_bytes)
        return fail(error, ERROR_TOO_LARGE, NULL,
                    "the body inflates to over the limit of %zu bytes; send less, or raise "
                    "--max-body",
                    max_bytes);
    if (status == Z_MEM_ERROR)
        return fail_out_of_memory(error);
    if (status == Z_STREAM_END && pump->taken == pump->in->size)
        return true;
    const char *fault = status == Z_STREAM_END  ? "more bytes follow its end"
                        : status == Z_BUF_ERROR ? "it ends too early"
                        : pump->stream.msg      ? pump->stream.msg
                                                : "it needs a dictionary";
    return fail(error, ERROR_BAD_REQUEST, HEADER, "%s is %s, but the body is not: %s", HEADER,
                CODING_NAMES[coding], fault);
}

bool compression_inflate(Buffer *body, Coding coding, size_t max_bytes, Error *error) {
    if (coding == CODING_IDENTITY)
        return true;
    Pump pump = pump_from(body);
    bool done = inflate_all(&pump, coding, max_bytes, error);
    inflateEnd(&pump.stream);
    return settle(&pump, body, done);
}

static bool deflate_all(Buffer *reply, Pump *pump, int status, Error *error) {
    while (status == Z_OK)
        status = pump_once(pump, deflate, Z_FINISH, SIZE_MAX);
    deflateEnd(&pump->stream);
    return settle(pump, reply, status == Z_STREAM_END) || fail_out_of_memory(error);
}

bool compression_deflate(Buffer *reply, Coding coding, Error *error) {
    if (coding == CODING_IDENTITY)
        return true;
    Pump pump = pump_from(reply);
    int window = MAX_WBITS + (coding == CODING_GZIP ? GZIP_WRAPPER : 0);
    int status = deflateInit2(&pump.stream, Z_BEST_SPEED, Z_DEFLATED, window, MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    return deflate_all(reply, &pump, status, error);
}

// Nothing is searched for, so zlib gets the least memory that it takes.
bool compression_wrap_as_gzip(Buffer *reply, Error *error) {
    enum { LEAST_WINDOW = 9, LEAST_MEMORY_LEVEL = 1, BYTES_PER_FRAME = 1024 };
    Pump pump = pump_from(reply);
    buffer_reserve(&pump.out, reply->size + reply->size / BYTES_PER_FRAME + LEAST_ROOM);
    int status = deflateInit2(&pump.stream, Z_NO_COMPRESSION, Z_DEFLATED,
                              LEAST_WINDOW + GZIP_WRAPPER, LEAST_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    return deflate_all(reply, &pump, status, error);
}
