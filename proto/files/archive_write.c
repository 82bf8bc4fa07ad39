// Takes tensors apart into entries that safetensors can hold, and notes on how they go together.
#include <jansson.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/files/archive_keys.h"

// A failed allocation shows in `failed` or in a buffer, and is checked once.
typedef struct {
    Buffer parts, notes; // of NamedTensor and of Note
    json_t *names;       // the set of those taken
    json_t *texts;       // owns the strings that were made here
    bool failed;
} Draft;

static const char *join(Draft *draft, const char *first, const char *second) {
    json_t *text = json_sprintf("%s%s", first, second);
    draft->failed |= json_array_append_new(draft->texts, text) != 0;
    return draft->failed ? "" : json_string_value(text);
}

static void add_note(Draft *draft, NoteKind kind, const char *name, const char *value) {
    Note note = {join(draft, NOTE_PREFIXES[kind], name), join(draft, value, "")};
    buffer_append(&draft->notes, &note, sizeof note);
}

static void take_name(Draft *draft, const char *name) {
    draft->failed |= json_object_set_new_nocheck(draft->names, name, json_null()) != 0;
}

// The format wants 4-bit floats to fill whole bytes.
static bool is_native(const Tensor *tensor) {
    return DTYPES[tensor->dtype].safetensors &&
           shape_count(&tensor->shape) * dtype_bits(tensor->dtype) % 8 == 0;
}

static void add_part(Draft *draft, const char *name, const Tensor *tensor) {
    buffer_append(&draft->parts, &(NamedTensor){name, tensor}, sizeof(NamedTensor));
    if (is_native(tensor))
        return;
    add_note(draft, NOTE_DTYPE, name, dtype_name(tensor->dtype));
    add_note(draft, NOTE_SHAPE, name, shape_text(&tensor->shape).text);
}

static void add_sibling(Draft *draft, const char *owner, NoteKind kind, const Tensor *tensor) {
    if (!tensor)
        return;
    const char *name = join(draft, owner, kind == NOTE_SCALE ? ".scale" : ".zero_point");
    while (!draft->failed && json_object_get(draft->names, name))
        name = join(draft, name, "_");
    take_name(draft, name);
    add_note(draft, kind, owner, name);
    add_part(draft, name, tensor);
}

static void add_tensor(Draft *draft, const char *name, const Tensor *tensor) {
    const Quantisation *quantisation = &tensor->quantisation;
    add_part(draft, name, tensor);
    add_sibling(draft, name, NOTE_SCALE, quantisation->scale);
    add_sibling(draft, name, NOTE_ZERO_POINT, quantisation->zero_point);
    if (!quantisation->blocked)
        return;
    Shape block = {.rank = tensor->shape.rank};
    memcpy(block.dims, quantisation->block, sizeof block.dims);
    add_note(draft, NOTE_BLOCK, name, shape_text(&block).text);
}

static Array stored_form(const Tensor *tensor) {
    return is_native(tensor) ? (Array){.dtype = tensor->dtype, .shape = tensor->shape}
                             : (Array){.dtype = DTYPE_UINT8, .shape = {1, {tensor_bytes(tensor)}}};
}

static void order_by_width(const NamedTensor *parts, size_t count, Entry *entries,
                           ArchivePlan *plan) {
    for (size_t width = sizeof(uint64_t); width > 0; width /= 2) {
        for (size_t i = 0; i < count; i++) {
            const Tensor *tensor = parts[i].tensor;
            if (dtype_bytes(tensor->dtype, 1) != width)
                continue;
            entries[plan->tensor_count] = (Entry){parts[i].name, .array = stored_form(tensor)};
            plan->tensors[plan->tensor_count++] = tensor;
            plan->file_size = size_add(plan->file_size, tensor_bytes(tensor));
        }
    }
}

static bool write_draft(const Draft *draft, ArchivePlan *plan, Error *error) {
    size_t count = draft->parts.size / sizeof(NamedTensor);
    Entry *entries = memory_alloc(count * sizeof *entries);
    plan->tensors = (const Tensor **)memory_alloc(count * sizeof(const Tensor *));
    bool done = (entries && plan->tensors && !draft->failed && !draft->parts.failed &&
                 !draft->notes.failed) ||
                fail_out_of_memory(error);
    if (done) {
        order_by_width((const void *)draft->parts.bytes, count, entries, plan);
        done = safetensors_write_header(&plan->header, entries, count,
                                        (const void *)draft->notes.bytes,
                                        draft->notes.size / sizeof(Note), error);
        plan->file_size = size_add(plan->file_size, plan->header.size);
    }
    memory_free(entries);
    return done;
}

bool archive_plan(const NamedTensor *tensors, size_t tensor_count, const Note *notes,
                  size_t note_count, ArchivePlan *plan, Error *error) {
    *plan = (ArchivePlan){0};
    Draft draft = {.names = json_object(), .texts = json_array()};
    add_note(&draft, NOTE_VERSION, "", ARCHIVE_VERSION);
    for (size_t i = 0; i < note_count; i++)
        if (note_kind(&notes[i]) == NOTE_FOREIGN)
            buffer_append(&draft.notes, &notes[i], sizeof(Note));
    for (size_t i = 0; i < tensor_count; i++)
        take_name(&draft, tensors[i].name);
    for (size_t i = 0; i < tensor_count; i++)
        add_tensor(&draft, tensors[i].name, tensors[i].tensor);
    bool done = write_draft(&draft, plan, error);
    buffer_clear(&draft.parts);
    buffer_clear(&draft.notes);
    json_decref(draft.names);
    json_decref(draft.texts);
    return done;
}

void archive_plan_clear(ArchivePlan *plan) {
    buffer_clear(&plan->header);
    memory_free((void *)plan->tensors);
    *plan = (ArchivePlan){0};
}
