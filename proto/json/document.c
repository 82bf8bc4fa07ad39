// Lifts payloads out of a JSON text and has jansson parse the skeleton that remains.
#include "proto/json/document.h"

#include "compute/base/checked.h"
#include "proto/binary.h"
#include "proto/json/loader.h"
#include "proto/json/recent.h"
#include "proto/json/syntax.h"
#include "proto/text/escape.h"

// Which strings are lifted.
typedef enum { LIFT_DATA, LIFT_UNDER_KEYS, LIFT_TEXTS } Lifting;

typedef struct {
    Scanner scanner;
    Buffer skeleton, spans;
    int nesting;
    const char *token;    // where the latest one starts
    const char *object;   // the latest found in an array: arrays before it are not tried again
    const char *root_end; // once the outermost object has closed
    bool after_data;      // the latest tokens were "data" and perhaps a colon
    Lifting lifting;
} Lifter;

static void lift(Lifter *lifter, const Span *span) {
    buffer_append_unsigned(&lifter->skeleton, lifter->spans.size / sizeof *span);
    buffer_append(&lifter->skeleton, " ", 1);
    buffer_append(&lifter->spans, span, sizeof *span);
}

// Copies the token, but no more of a long one than shows that the skeleton is too large.
static void keep(Lifter *lifter) {
    size_t length = size_min(lifter->scanner.at - lifter->token, MAX_SKELETON + 1);
    buffer_append(&lifter->skeleton, lifter->token, length);
}

static bool spells(const Span *string, const char *word) {
    const char *at = string->start;
    for (; at < string->end && *word; word++) {
        uint32_t character = (uint8_t)*at;
        at += character == '\\' ? escape_read(at, string->end - at, &character) : 1;
        if (character != (uint8_t)*word)
            return false;
    }
    return at == string->end && !*word;
}

static bool take_scalar(Lifter *lifter, bool is_data) {
    if (!scan_scalar(&lifter->scanner))
        return false;
    const char *start = lifter->token;
    const char *end = lifter->scanner.at;
    if (*start == '"') {
        Span string = {.kind = SPAN_STRING, .start = start + 1, .end = end - 1};
        Scanner ahead = lifter->scanner;
        is_data |= lifter->lifting == LIFT_TEXTS && scan_peek(&ahead) != ':';
        if (is_data)
            lift(lifter, &string);
        else
            keep(lifter);
        lifter->after_data = !is_data && (lifter->lifting != LIFT_DATA || spells(&string, "data"));
    } else if (*start == 't' || *start == 'f' || *start == 'n') {
        keep(lifter);
        buffer_append(&lifter->skeleton, " ", 1);
    } else {
        lift(lifter, &(Span){.kind = SPAN_SCALAR, .start = start, .end = end, .count = 1});
    }
    return true;
}

static bool take_punctuation(Lifter *lifter, int nesting_change) {
    if (nesting_change > 0 && !scan_may_nest(&lifter->scanner, lifter->nesting))
        return false;
    // A stray closing bracket is jansson's to refuse, but must not buy deeper nesting.
    if (lifter->nesting + nesting_change >= 0)
        lifter->nesting += nesting_change;
    lifter->scanner.at = lifter->token + 1;
    if (nesting_change < 0 && lifter->nesting == 0 && !lifter->root_end)
        lifter->root_end = lifter->scanner.at;
    keep(lifter);
    return true;
}

static bool take_array(Lifter *lifter) {
    if (lifter->token >= lifter->object) {
        Span span = {.kind = SPAN_ARRAY, .start = lifter->token};
        if (scan_array(&lifter->scanner, lifter->nesting, &span)) {
            span.end = lifter->scanner.at;
            lift(lifter, &span);
            return true;
        }
        lifter->object = lifter->scanner.at;
    }
    return !lifter->scanner.problem && take_punctuation(lifter, 1);
}

static bool take_token(Lifter *lifter) {
    bool after_data = lifter->after_data;
    bool after_colon = after_data && *lifter->token == ':';
    lifter->token = lifter->scanner.at;
    lifter->after_data = after_data && *lifter->token == ':';
    switch (*lifter->token) {
    case '[': return take_array(lifter);
    case '{': return take_punctuation(lifter, 1);
    case ']':
    case '}': return take_punctuation(lifter, -1);
    case ':':
    case ',': return take_punctuation(lifter, 0);
    default: return take_scalar(lifter, after_colon);
    }
}

// Stops at the end, at a problem, or once the skeleton has `enough` bytes.
static Lifter lift_text(const char *text, const char *end, size_t enough, Lifting lifting) {
    Lifter lifter = {.scanner = {.at = text, .end = end, .allows_nul = lifting == LIFT_TEXTS},
                     .token = text,
                     .object = text,
                     .lifting = lifting};
    buffer_reserve(&lifter.skeleton, 0);
    do
        scan_peek(&lifter.scanner);
    while (lifter.scanner.at < end && lifter.skeleton.size < enough && take_token(&lifter));
    return lifter;
}

// Where in the text the token stands that ends at `position` of the skeleton.
static const char *find_token(const char *text, const char *end, size_t position, Lifting lifting) {
    Lifter lifter = lift_text(text, end, position, lifting);
    buffer_clear(&lifter.skeleton);
    buffer_clear(&lifter.spans);
    return lifter.token;
}

// Whether the fault lies past a whole object that speaks of binary data.
static bool has_tail(const char *text, const char *root_end, const Scanner *fault) {
    static const char *const KEYS[] = {"\"offset\"", "\"binary_data_size\""};
    for (size_t i = 0; root_end && fault->at >= root_end && i < COUNT_OF(KEYS); i++)
        if (memmem(text, root_end - text, KEYS[i], strlen(KEYS[i])))
            return true;
    return false;
}

// Reports whichever comes first: what jansson found in the skeleton, or what ended the lifting.
static bool refuse_syntax(const char *text, const Lifter *lifter, json_error_t *found,
                          Error *error) {
    Scanner fault = lifter->scanner;
    if (found && loader_ran_short(found))
        return fail_out_of_memory(error);
    if (found && json_error_code(found) != json_error_premature_end_of_input) {
        // jansson's excerpt would show the skeleton.
        char *excerpt = strstr(found->text, " near ");
        if (excerpt)
            *excerpt = '\0';
        fault.at = find_token(text, fault.end, found->position, lifter->lifting);
        fault.problem = found->text;
    }
    if (has_tail(text, lifter->root_end, &fault))
        return fail(error, ERROR_INVALID_JSON, JSON_LENGTH_HEADER, MISSING_JSON_LENGTH);
    if (!fault.problem)
        fault.problem = SCAN_ENDED_EARLY;
    syntax_report(text, &fault, error);
    return false;
}

static bool parse_skeleton(Document *document, const char *text, const Lifter *lifter,
                           Error *error) {
    const Buffer *skeleton = &lifter->skeleton;
    if (skeleton->failed || lifter->spans.failed)
        return fail_out_of_memory(error);
    if (skeleton->size > MAX_SKELETON && lifter->lifting == LIFT_TEXTS)
        return fail(error, ERROR_TOO_LARGE, NULL,
                    "the JSON has more than %d bytes besides its texts; send fewer objects, or "
                    "fewer keys in each",
                    MAX_SKELETON);
    if (skeleton->size > MAX_SKELETON)
        return fail(error, ERROR_TOO_LARGE, NULL,
                    "the JSON has more than %d bytes besides its tensors' data; send values as "
                    "arrays of numbers, or as base64 under \"data\"",
                    MAX_SKELETON);
    json_error_t found;
    document->root = recent_trees_find(skeleton);
    if (!document->root) {
        document->root = loader_parse(skeleton->bytes, skeleton->size,
                                      JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &found);
        recent_trees_add(skeleton, document->root);
    }
    return (document->root && !lifter->scanner.problem) ||
           refuse_syntax(text, lifter, document->root ? NULL : &found, error);
}

static bool parse(Document *document, const char *text, size_t size, Lifting lifting,
                  Error *error) {
    *document = (Document){0};
    if (size == 0)
        return fail(error, ERROR_INVALID_JSON, NULL, "the body is empty; send JSON");
    Scanner body = {.at = text, .end = text + size};
    if (scan_sees(&body, "\xFF\xFE") || scan_sees(&body, "\xFE\xFF"))
        return fail(error, ERROR_INVALID_JSON, NULL, "the body is UTF-16; save it as UTF-8");
    scan_take(&body, BYTE_ORDER_MARK);
    Lifter lifter = lift_text(body.at, body.end, MAX_SKELETON + 1, lifting);
    document->spans = lifter.spans;
    bool parsed = parse_skeleton(document, body.at, &lifter, error);
    buffer_clear(&lifter.skeleton);
    return parsed;
}

bool document_parse(Document *document, const char *text, size_t size, Error *error) {
    return parse(document, text, size, LIFT_DATA, error);
}

bool document_parse_strings(Document *document, const char *text, size_t size, Error *error) {
    return parse(document, text, size, LIFT_UNDER_KEYS, error);
}

bool document_parse_texts(Document *document, const char *text, size_t size, Error *error) {
    return parse(document, text, size, LIFT_TEXTS, error);
}

const Span *document_span(const Document *document, const json_t *value) {
    const Span *spans = (const void *)document->spans.bytes;
    return json_is_integer(value) ? &spans[json_integer_value(value)] : NULL;
}

void document_clear(Document *document) {
    json_decref(document->root);
    buffer_clear(&document->spans);
    document->root = NULL;
}
