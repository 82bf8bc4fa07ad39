// Copies proto/openapi.json, and replaces each string that starts with @ by what the tables hold.
// So a new dtype, element-wise step or error code is listed without an edit there.
#include "proto/openapi.h"

#include "compute/base/checked.h"
#include "compute/base/embed.h"
#include "compute/run/engine.h"

EMBED(OPENAPI_SOURCE, "proto/openapi.json");

// Continues a list that is open in `out`. A NULL name is left out.
static void write_item(Buffer *out, const char *name) {
    if (name && buffer_reserve(out, 0))
        buffer_printf(out, "%s\"%s\"", out->bytes[out->size - 1] == '"' ? ", " : "", name);
}

static void write_version(Buffer *out) {
    write_item(out, GEMMD_VERSION);
}

static void write_dtypes(Buffer *out) {
    for (DType dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        write_item(out, DTYPES[dtype].name);
}

static void write_kserve_datatypes(Buffer *out) {
    for (DType dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        write_item(out, DTYPES[dtype].kserve);
}

static void write_precisions(Buffer *out) {
    for (int precision = 0; precision < PRECISION_COUNT; precision++)
        write_item(out, PRECISION_NAMES[precision]);
}

static void write_devices(Buffer *out) {
    for (int device = 0; device < DEVICE_COUNT; device++)
        write_item(out, DEVICE_NAMES[device]);
}

static void write_error_codes(Buffer *out) {
    for (ErrorCode code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        write_item(out, error_code_name(code));
}

// Whether the string goes on with `word` and ends there.
static bool ends_with_word(const char *text, const char *word) {
    return strncmp(text, word, strlen(word)) == 0 && text[strlen(word)] == '"';
}

// "@ops like add" is every op that has the form of add.
static void write_ops_like(Buffer *out, const char *example) {
    for (int i = 0; i < OP_COUNT; i++)
        if (ends_with_word(example, OPS[i].name))
            for (int op = 0; op < OP_COUNT; op++)
                write_item(out, OPS[op].form == OPS[i].form ? OPS[op].name : NULL);
}

// The member "@failures": "400 404" is a member for each status, which refers to its response.
static void write_failures(Buffer *out, const char *status) {
    enum { DIGITS = 3 };
    for (bool more = true; more; status += DIGITS + 1) {
        more = status[DIGITS] == ' ';
        buffer_printf(out, "\"%.3s\": {\"$ref\": \"#/components/responses/%.3s\"}%s", status,
                      status, more ? ", " : "");
    }
}

// A mark has either a list or an argument, which runs to the closing quote.
static const struct {
    const char *start;
    void (*write_list)(Buffer *out);
    void (*write_for)(Buffer *out, const char *argument);
} MARKS[] = {
    {"\"@version", .write_list = write_version},
    {"\"@dtypes", .write_list = write_dtypes},
    {"\"@kserve_datatypes", .write_list = write_kserve_datatypes},
    {"\"@precisions", .write_list = write_precisions},
    {"\"@devices", .write_list = write_devices},
    {"\"@error_codes", .write_list = write_error_codes},
    {"\"@ops like ", .write_for = write_ops_like},
    {"\"@failures\": \"", .write_for = write_failures},
};

// Returns what follows the mark. Any other string that starts with @ stays as it is.
static const char *replace_mark(Buffer *out, const char *mark) {
    for (size_t i = 0; i < COUNT_OF(MARKS); i++) {
        size_t length = strlen(MARKS[i].start);
        if (strncmp(mark, MARKS[i].start, length) != 0)
            continue;
        if (MARKS[i].write_list)
            MARKS[i].write_list(out);
        else
            MARKS[i].write_for(out, mark + length);
        return strchr(mark + length, '"') + 1;
    }
    buffer_append(out, mark, 1);
    return mark + 1;
}

void openapi_write(Buffer *out) {
    const char *text = OPENAPI_SOURCE;
    for (const char *mark; (mark = strstr(text, "\"@")); text = replace_mark(out, mark))
        buffer_append(out, text, mark - text);
    buffer_append_text(out, text);
}
