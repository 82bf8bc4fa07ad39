// Decomposes, orders and composes characters, as Unicode's Annex 15 describes.
//
// Until the last pass, an origin's `start` counts the input characters that an output character
// stands for. Origins are then dealt out in order, so they rise even where marks changed places.
#include "proto/tokeniser/forms.h"

#include <stdlib.h>
#include <unictype.h>
#include <uninorm.h>

#include "compute/base/memory.h"

enum { FIRST_DECOMPOSABLE = 0xA0, FIRST_MARK = 0x300 };

static int class_of(uint32_t code) {
    return code < FIRST_MARK ? 0 : uc_combining_class(code);
}

static void decompose(NormalForm form, uint32_t code, uint32_t stands_for, Chars *out) {
    ucs4_t parts[UC_DECOMPOSITION_MAX_LENGTH];
    int tag, count = -1;
    if (code >= FIRST_DECOMPOSABLE)
        count = form.is_compatible ? uc_decomposition(code, &tag, parts)
                                   : uc_canonical_decomposition(code, parts);
    if (count < 0)
        chars_push(out, code, (ByteRange){stands_for, 0});
    for (int i = 0; i < count; i++)
        decompose(form, parts[i], i == 0 ? stands_for : 0, out);
}

typedef struct {
    int class;
    uint32_t place, code, stands_for;
} Mark;

static int compare_marks(const void *left, const void *right) {
    const Mark *a = left, *b = right;
    return a->class != b->class ? a->class - b->class
                                : (a->place > b->place) - (a->place < b->place);
}

// A text may be one long run of marks, so this is no insertion sort.
static bool sort_marks(Chars run) {
    Mark *marks = memory_alloc(run.count * sizeof *marks);
    if (!marks)
        return false;
    for (size_t i = 0; i < run.count; i++)
        marks[i] = (Mark){class_of(run.codes[i]), i, run.codes[i], run.origins[i].start};
    qsort(marks, run.count, sizeof *marks, compare_marks);
    for (size_t i = 0; i < run.count; i++) {
        run.codes[i] = marks[i].code;
        run.origins[i].start = marks[i].stands_for;
    }
    memory_free(marks);
    return true;
}

static void order_marks(Chars *text) {
    for (size_t from = 0, to; from < text->count; from = to + 1) {
        bool is_sorted = true;
        int class, previous = 0;
        for (to = from; to < text->count && (class = class_of(text->codes[to])); to++) {
            is_sorted &= class >= previous;
            previous = class;
        }
        if (!is_sorted && !sort_marks(chars_slice(text, from, to)))
            text->failed = true;
    }
}

static void compose(Chars *text) {
    size_t kept = 0, starter = SIZE_MAX;
    for (size_t i = 0; i < text->count; i++) {
        uint32_t code = text->codes[i], composed;
        int class = class_of(code);
        bool reaches_starter = starter != SIZE_MAX && code >= FIRST_MARK &&
                               (starter == kept - 1 || class_of(text->codes[kept - 1]) < class);
        if (reaches_starter && (composed = uc_composition(text->codes[starter], code))) {
            text->codes[starter] = composed;
            text->origins[starter].start += text->origins[i].start;
            continue;
        }
        starter = class == 0 ? kept : starter;
        text->codes[kept] = code;
        text->origins[kept++] = text->origins[i];
    }
    text->count = kept;
}

void normal_form_apply(NormalForm form, const Chars *in, Chars *out) {
    for (size_t i = 0; i < in->count; i++)
        decompose(form, in->codes[i], 1, out);
    order_marks(out);
    if (form.is_composed)
        compose(out);
    for (size_t i = 0, used = 0; i < out->count; i++) {
        size_t stands_for = out->origins[i].start;
        out->origins[i] = in->origins[stands_for || !used ? used : used - 1];
        used += stands_for;
    }
}
