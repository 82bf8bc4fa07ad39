// Each change writes the payload anew, and copies the parts that it leaves alone.
#include "proto/qdrant/payloads.h"

#include <stdlib.h>

#include "compute/base/pace.h"
#include "proto/text/decimal.h"

// Paths

// A quote is \" in a label. NULL unless the text starts with a name.
static const char *parse_member(const char *text, const char *at, PathStep *step) {
    bool is_quoted = at[0] == '\\' && at[1] == '"';
    const char *start = at += is_quoted ? 2 : 0;
    while (*at && !(at[0] == '\\' && at[1] == '"') && (is_quoted || !strchr(".[]", *at)))
        at += *at == '\\' ? 2 : 1;
    *step = (PathStep){STEP_MEMBER, (uint32_t)(start - text), .size = (uint32_t)(at - start)};
    if (is_quoted)
        return *at ? at + 2 : NULL;
    return at > start ? at : NULL;
}

static const char *parse_element(const char *at, PathStep *step) {
    *step = (PathStep){.kind = *at == ']' ? STEP_EVERY_ELEMENT : STEP_ELEMENT};
    for (; decimal_is_digit(*at); at++)
        step->index = size_add(size_mul(step->index, 10), (size_t)(*at - '0'));
    return *at == ']' ? at + 1 : NULL;
}

bool key_path_parse(const char *text, KeyPath *path) {
    path->text = text;
    path->count = 1;
    const char *at = parse_member(text, text, path->steps);
    while (at && (*at == '.' || *at == '[') && path->count < MAX_PATH_STEPS) {
        PathStep *step = &path->steps[path->count++];
        at = *at == '.' ? parse_member(text, at + 1, step) : parse_element(at + 1, step);
    }
    return at && !*at;
}

bool key_path_read(const Spot *spot, KeyPath *path) {
    _Static_assert(MAX_PATH_STEPS == 16, "the message states the limit");
    const char *text = "";
    return spot_read_label(spot, &text) &&
           (key_path_parse(text, path) ||
            spot_fail_type(spot, "a key of at most 16 steps, such as a.b, a[].b, a[0] or \"a.b\""));
}

bool key_path_leads_to(const KeyPath *path, size_t step, const JsonWalk *walk) {
    const PathStep *wanted = &path->steps[step];
    if (wanted->kind != STEP_MEMBER)
        return !walk->key.start &&
               (wanted->kind == STEP_EVERY_ELEMENT || wanted->index == walk->count - 1);
    return walk->key.start && walk_size(walk->key) == wanted->size + 2 &&
           memcmp(walk->key.start + 1, path->text + wanted->start, wanted->size) == 0;
}

// Reading

static int compare_keys(const void *left, const void *right) {
    const Json *a = left, *b = right;
    if (walk_size(*a) != walk_size(*b))
        return walk_size(*a) < walk_size(*b) ? -1 : 1;
    return memcmp(a->start, b->start, walk_size(*a));
}

// Returns how many there are; none if memory is short.
static size_t sort_keys(Json object, Buffer *keys) {
    keys->size = 0;
    FOR_EACH_JSON (walk, object)
        buffer_append(keys, &walk.key, sizeof walk.key);
    size_t count = keys->failed ? 0 : keys->size / sizeof(Json);
    if (count > 1)
        qsort(keys->bytes, count, sizeof(Json), compare_keys);
    return count;
}

static bool check_keys(const Spot *spot, Json object) {
    Buffer *scratch = &spot->reader->scratch;
    size_t count = sort_keys(object, scratch);
    const Json *keys = (const Json *)scratch->bytes;
    for (size_t i = 1; i < count; i++)
        if (walk_equal(keys[i - 1], keys[i]))
            return spot_fail(spot, ERROR_INVALID_JSON, "has the key %.*s twice in one object",
                             (int)size_min(walk_size(keys[i]), FIELD_SIZE), keys[i].start);
    return !scratch->failed || fail_out_of_memory(spot->reader->error);
}

// Returns the end of what it wrote, or NULL on failure.
static char *tidy(const Spot *spot, Json value, char *out) {
    char kind = walk_kind(value), *start = out;
    if (kind == 'N' || kind == 'I' || (kind == '-' && value.start[1] == 'I')) {
        spot_report(spot, ERROR_INVALID_DATA, "holds %.*s, which is not JSON; send null instead",
                    (int)walk_size(value), value.start);
        return NULL;
    }
    if (kind != '"' && kind != '{' && kind != '[')
        return mempcpy(out, value.start, walk_size(value));
    *out++ = kind;
    if (kind == '"')
        return mempcpy(walk_respell(value, out), "\"", 1);
    FOR_EACH_JSON (walk, value) {
        if (walk.count > 1)
            *out++ = ',';
        if (kind == '{')
            out = mempcpy(tidy(spot, walk.key, out), ":", 1);
        if (!pace_at(walk.count) || !(out = tidy(spot, walk.value, out)))
            return NULL;
    }
    *out++ = value.end[-1];
    return kind == '[' || check_keys(spot, (Json){start, out}) ? out : NULL;
}

bool payloads_read(const Spot *spot, Json *payload) {
    *payload = JSON_TEXT("{}");
    if (!spot_is_given(spot))
        return true;
    if (walk_kind(spot->json) != '{')
        return spot_fail_type(spot, "an object");
    char *text = spot_alloc(spot, walk_size(spot->json), 1);
    *payload = (Json){text, text ? tidy(spot, spot->json, text) : NULL};
    return payload->end && (walk_size(*payload) <= MAX_PAYLOAD_BYTES ||
                            spot_fail(spot, ERROR_TOO_LARGE, "has %zu bytes, over the limit of %d",
                                      walk_size(*payload), MAX_PAYLOAD_BYTES));
}

// Changing

static void begin_item(Buffer *out, Json key) {
    if (!out->failed && !strchr("{[", out->bytes[out->size - 1]))
        buffer_append_text(out, ",");
    if (key.start) {
        walk_append(out, key);
        buffer_append_text(out, ":");
    }
}

typedef struct {
    Buffer *out;
    const KeyPath *path;
    Json patch;
    Buffer keys; // of the patch, sorted
    size_t key_count, end;
} Merger;

static void merge_members(const Merger *merger, Json object) {
    FOR_EACH_JSON (walk, object) {
        if (merger->key_count > 0 &&
            bsearch(&walk.key, merger->keys.bytes, merger->key_count, sizeof(Json), compare_keys))
            continue;
        begin_item(merger->out, walk.key);
        walk_append(merger->out, walk.value);
    }
    FOR_EACH_JSON (walk, merger->patch) {
        if (walk_kind(walk.value) == 'n')
            continue;
        begin_item(merger->out, walk.key);
        walk_append(merger->out, walk.value);
    }
}

static void merge_at(const Merger *merger, Json value, size_t step);

static void merge_below(const Merger *merger, Json container, size_t step) {
    const PathStep *wanted = &merger->path->steps[step];
    Buffer *out = merger->out;
    bool is_found = false;
    FOR_EACH_JSON (walk, container) {
        begin_item(out, walk.key);
        bool leads = key_path_leads_to(merger->path, step, &walk);
        if (leads && out->size <= merger->end)
            merge_at(merger, walk.value, step + 1);
        else
            walk_append(out, walk.value);
        is_found |= leads;
    }
    if (is_found || wanted->kind != STEP_MEMBER)
        return;
    begin_item(out, (Json){0});
    buffer_printf(out, "\"%.*s\":", (int)wanted->size, merger->path->text + wanted->start);
    merge_at(merger, (Json){0}, step + 1);
}

// A value of the wrong type for the step gives way to an empty one of the right type.
static void merge_at(const Merger *merger, Json value, size_t step) {
    bool is_last = step == merger->path->count;
    bool is_object = is_last || merger->path->steps[step].kind == STEP_MEMBER;
    Json empty = is_object ? JSON_TEXT("{}") : JSON_TEXT("[]");
    if (walk_kind(value) != walk_kind(empty))
        value = empty;
    buffer_append(merger->out, empty.start, 1);
    if (is_last)
        merge_members(merger, value);
    else
        merge_below(merger, value, step);
    buffer_append(merger->out, empty.start + 1, 1);
}

// It stops patching once the result is too large to keep.
void payloads_merge(Buffer *out, Json payload, const KeyPath *path, Json patch) {
    Merger merger = {out, path, patch, .end = out->size + MAX_PAYLOAD_BYTES};
    merger.key_count = sort_keys(patch, &merger.keys);
    out->failed |= merger.keys.failed;
    merge_at(&merger, payload, 0);
    buffer_clear(&merger.keys);
}

bool key_selection_read(const Spot *list, KeySelection *selection) {
    selection->paths =
        spot_open_list(list, 0, MAX_SELECTED_KEYS, sizeof(KeyPath), &selection->count);
    if (!selection->paths)
        return false;
    FOR_EACH_JSON (walk, list->json) {
        Spot key = spot_element(list, &walk);
        KeyPath *path = &selection->paths[key.index];
        if (!key_path_read(&key, path))
            return false;
        for (size_t i = 0; i < path->count; i++)
            if (path->steps[i].kind == STEP_ELEMENT)
                return spot_fail(&key, ERROR_INVALID_VALUE,
                                 "names one element of a list; only [] for all of them works here");
    }
    return true;
}

// `paths` has a bit for each that has led here.
static void select_at(Buffer *out, Json value, const KeySelection *selection, uint64_t paths,
                      size_t step) {
    if (!paths || (walk_kind(value) != '{' && walk_kind(value) != '[')) {
        walk_append(out, value);
        return;
    }
    buffer_append(out, value.start, 1);
    FOR_EACH_JSON (walk, value) {
        uint64_t onward = 0;
        bool is_named = false;
        for (size_t i = 0; i < selection->count; i++) {
            if (paths >> i & 1 && key_path_leads_to(&selection->paths[i], step, &walk)) {
                onward |= 1ULL << i;
                is_named |= selection->paths[i].count == step + 1;
            }
        }
        if (selection->excludes ? is_named : !onward)
            continue;
        begin_item(out, walk.key);
        select_at(out, walk.value, selection, is_named ? 0 : onward, step + 1);
    }
    buffer_append(out, value.end - 1, 1);
}

void payloads_select(Buffer *out, Json payload, const KeySelection *selection) {
    select_at(out, payload, selection, selection->excludes && !selection->count ? 0 : UINT64_MAX,
              0);
}
