// Sorts an object's members by key in one pass, and refuses those that do not belong.
#include "proto/v1/members.h"

#include <string.h>

#include "compute/base/checked.h"
#include "proto/text/nearest.h"

_Static_assert(KEY_COUNT <= 64, "a KeySet has a bit for each key");

static const char *const NAMES[KEY_COUNT] = {
    [KEY_DTYPE] = "dtype",
    [KEY_SHAPE] = "shape",
    [KEY_DATA] = "data",
    [KEY_OFFSET] = "offset",
    [KEY_ROW_BYTES] = "row_bytes",
    [KEY_REF] = "ref",
    [KEY_VAR] = "var",
    [KEY_SCALE] = "scale",
    [KEY_ZERO_POINT] = "zero_point",
    [KEY_AXIS] = "axis",
    [KEY_BLOCK] = "block",
    [KEY_SATURATE] = "saturate",
    [KEY_OP] = "op",
    [KEY_A] = "a",
    [KEY_B] = "b",
    [KEY_C] = "c",
    [KEY_ALPHA] = "alpha",
    [KEY_BETA] = "beta",
    [KEY_TRANS_A] = "trans_a",
    [KEY_TRANS_B] = "trans_b",
    [KEY_OTHER] = "other",
    [KEY_SWAP] = "swap",
    [KEY_WEIGHT] = "weight",
    [KEY_BIAS] = "bias",
    [KEY_EPSILON] = "epsilon",
    [KEY_TO] = "to",
    [KEY_K] = "k",
    [KEY_LARGEST] = "largest",
    [KEY_MASK] = "mask",
    [KEY_ALLOW] = "allow",
    [KEY_DENY] = "deny",
    [KEY_AS] = "as",
    [KEY_FROM] = "from",
    [KEY_X] = "x",
    [KEY_STEPS] = "steps",
    [KEY_ENCODING] = "encoding",
    [KEY_PRECISION] = "precision",
    [KEY_DEVICE] = "device",
    [KEY_TIMEOUT_MS] = "timeout_ms",
    [KEY_PRIORITY] = "priority",
    [KEY_MODEL] = "model",
    [KEY_TOP_K] = "top_k",
    [KEY_INPUTS] = "inputs",
    [KEY_OUTPUTS] = "outputs",
    [KEY_PROFILE] = "profile",
    [KEY_INPUT] = "input",
    [KEY_NAME] = "name",
    [KEY_FORMAT_VERSION] = "format_version",
};

static Key first_key(KeySet keys) {
    return (Key)__builtin_ctzll(keys);
}

static Key find_key(const char *name, KeySet keys) {
    for (; keys; keys &= keys - 1) {
        const char *known = NAMES[first_key(keys)];
        if (*known == *name && strcmp(known, name) == 0)
            return first_key(keys);
    }
    return KEY_COUNT;
}

// What other libraries call our keys, which no likeness of spelling would find.
static const struct {
    const char *name;
    KeySet meant;
} SYNONYMS[] = {
    {"input", KEY(X) | KEY(A)},
    {"inputs", KEY(X) | KEY(A)},
    {"x", KEY(A)},
    {"a", KEY(X)},
    {"b", KEY(OTHER)},
    {"value", KEY(OTHER) | KEY(DATA)},
    {"values", KEY(DATA)},
    {"weight", KEY(B)},
    {"weights", KEY(B)},
    {"bias", KEY(C)},
    {"dtype", KEY(TO)},
    {"name", KEY(REF) | KEY(AS)},
    {"layers", KEY(STEPS)},
    {"dims", KEY(SHAPE)},
};

static bool refuse_unknown(const Field *field, KeySet allowed) {
    const char *names[KEY_COUNT];
    for (int key = 0; key < KEY_COUNT; key++)
        names[key] = allowed >> key & 1 ? NAMES[key] : NULL;
    const char *nearest = nearest_name(field->name, names, KEY_COUNT);
    for (size_t i = 0; i < COUNT_OF(SYNONYMS); i++)
        if (SYNONYMS[i].meant & allowed && strcmp(field->name, SYNONYMS[i].name) == 0)
            nearest = NAMES[first_key(SYNONYMS[i].meant & allowed)];
    return field_fail(field, ERROR_UNKNOWN_FIELD, "is not a known field here; %s",
                      advise_on_names(nearest, names, KEY_COUNT).text);
}

bool members_read(const Field *object, KeySet allowed, Members *members) {
    members->object = object;
    members->present = 0;
    if (!json_is_object(object->value))
        return field_fail_type(object, "a JSON object");
    for (void *pair = json_object_iter(object->value); pair;
         pair = json_object_iter_next(object->value, pair)) {
        Field field = {object->reader, object, json_object_iter_key(pair),
                       json_object_iter_value(pair)};
        Key key = find_key(field.name, allowed);
        if (key == KEY_COUNT)
            return refuse_unknown(&field, allowed);
        members->fields[key] = field;
        members->present |= (KeySet)!json_is_null(field.value) << key;
    }
    return true;
}

bool members_require(const Members *members, KeySet required) {
    KeySet missing = required & ~members->present;
    return !missing || field_require(members->object, NAMES[first_key(missing)], &(Field){0});
}

bool members_forbid(const Members *members, KeySet keys, const char *reason) {
    keys &= members->present;
    return !keys || field_fail(member(members, first_key(keys)), ERROR_INVALID_VALUE, "%s", reason);
}
