// Damages a good .npz file. It must be refused, or else give the values that were saved.
#include <zlib.h>

#include "proto/files/npy.h"
#include "proto/files/npz.h"
#include "tests/fuzz/support.h"

static void append_number(Buffer *out, uint64_t number, size_t width) {
    buffer_append(out, &number, width);
}

// What a member's header and its line in the list have in common. It is stored, as "w.npy".
static void append_description(Buffer *out, const Source *member) {
    buffer_append(out, "\24\0\0\0\0\0\0\0\0\0", 10);
    append_number(out, crc32_z(0, (const Bytef *)member->bytes, member->size), 4);
    append_number(out, member->size, 4);
    append_number(out, member->size, 4);
    append_number(out, strlen("w.npy"), 4);
}

static void append_archive(Buffer *out, const Source *member) {
    buffer_append_text(out, "PK\3\4");
    append_description(out, member);
    buffer_append_text(out, "w.npy");
    buffer_append(out, member->bytes, member->size);
    size_t list = out->size;
    buffer_append_text(out, "PK\1\2\24\3");
    append_description(out, member);
    buffer_append(out, "\0\0\0\0\0\0\0\0\0\0\0\0\0\0w.npy", 19);
    size_t end = out->size;
    buffer_append(out, "PK\5\6\0\0\0\0\1\0\1\0", 12);
    append_number(out, end - list, 4);
    append_number(out, list, 6);
}

static const char HEADER[] = "\1\0\70\0{'descr': '|u1', 'fortran_order': False, 'shape': (4,)}\n";

// The input is pairs of bytes: a place in a good archive, and what to write there.
void fuzz_one(const Source *input) {
    Buffer member = {0}, out = {0};
    buffer_append_text(&member, NPY_MAGIC);
    buffer_append(&member, HEADER, sizeof HEADER - 1);
    buffer_append_text(&member, "data");
    append_archive(&out, &(Source){.bytes = member.bytes, .size = member.size});
    buffer_clear(&member);
    for (size_t i = 0; i + 1 < input->size; i += 2)
        out.bytes[(uint8_t)input->bytes[i] % out.size] = input->bytes[i + 1];
    Source file = take_source(&out);
    Error error = {0};
    Npz npz;
    if (accepted(npz_read(&file, FUZZ_MAX_RESULT, &npz, &error), &error))
        require(npz.count == 1 && memcmp(npz.arrays[0].tensor->data, "data", 4) == 0);
    else
        require(input->size > 1);
    npz_clear(&npz);
    free_source(file);
}
