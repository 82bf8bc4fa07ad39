// The document has checked the syntax of all that is read here.
#include "proto/embeddings/strings.h"

#include <stdio.h>
#include <unistr.h>

#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "proto/text/decimal.h"
#include "proto/text/escape.h"

enum { QUOTED_LENGTH = 40 };

bool piece_is_list(Piece piece) {
    return piece.span ? piece.span->kind == SPAN_ARRAY : json_is_array(piece.field->value);
}

bool piece_refuse(Piece piece, const char *expected) {
    const Span *span = piece.span;
    if (!span)
        return field_fail_type(piece.field, expected);
    const char *quote = span->kind == SPAN_STRING ? "\"" : "";
    return field_fail(piece.field, ERROR_INVALID_VALUE, "must be %s, not %s%.*s%s", expected, quote,
                      (int)size_min((size_t)(span->end - span->start), QUOTED_LENGTH), span->start,
                      quote);
}

static Scanner open_list(const Span *list) {
    return (Scanner){.at = list->start, .end = list->end, .allows_nul = true};
}

// Moves past the bracket or the comma, and the element after it.
static Span scan_element(Scanner *scanner) {
    scan_peek(scanner);
    scanner->at++;
    char first = scan_peek(scanner);
    Span span = {first == '['   ? SPAN_ARRAY
                 : first == '"' ? SPAN_STRING
                                : SPAN_SCALAR,
                 .start = scanner->at};
    if (first == '[')
        scan_array(scanner, 0, &span);
    else
        scan_scalar(scanner);
    span.start += first == '"';
    span.end = scanner->at - (first == '"');
    return span;
}

bool elements_open(Piece list, size_t most, Elements *elements) {
    if (!piece_is_list(list))
        return piece_refuse(list, "a list");
    size_t count = list.span ? list.span->shape.dims[0] : json_array_size(list.field->value);
    *elements = (Elements){.count = count, .list = *list.field};
    if (list.span)
        elements->scanner = open_list(list.span);
    if (count == 0)
        return field_fail(list.field, ERROR_INVALID_VALUE,
                          "is an empty list; send one text or more");
    return count <= most ||
           field_fail(list.field, ERROR_TOO_LARGE,
                      "has %zu elements, and the limit is %zu; send several requests", count, most);
}

Piece elements_next(Elements *elements) {
    const Field *list = &elements->list;
    snprintf(elements->name, sizeof elements->name, "%.60s[%zu]", list->name, elements->index);
    elements->field = (Field){list->reader, list->parent, elements->name,
                              json_array_get(list->value, elements->index++)};
    if (!elements->scanner.at)
        return piece_of(&elements->field);
    elements->span = scan_element(&elements->scanner);
    return (Piece){&elements->field, &elements->span};
}

bool piece_is_ids(Piece piece) {
    if (!piece.span || piece.span->kind != SPAN_ARRAY)
        return false;
    Scanner inside = {.at = piece.span->start + 1, .end = piece.span->end};
    char first = scan_peek(&inside);
    return decimal_is_digit(first) || first == '-';
}

bool text_check_size(size_t bytes, const char *field, Error *error) {
    return bytes <= MAX_TEXT_BYTES ||
           fail(error, ERROR_TOO_LARGE, field,
                "%s has more than %d bytes (1 MiB), the limit for one text; split it", field,
                MAX_TEXT_BYTES);
}

bool piece_read_text(Piece piece, Pool *pool, Source *text) {
    enum { LONGEST_CHARACTER = 4 };
    if (!piece_is_text(piece))
        return piece_refuse(piece, "a string");
    Error *error = piece.field->reader->error;
    const char *at = piece.span->start, *end = piece.span->end;
    size_t most = size_min((size_t)(end - at), MAX_TEXT_BYTES + 1), size = 0;
    char *bytes = pace() ? pool_alloc(pool, most + LONGEST_CHARACTER) : NULL;
    if (!bytes)
        return fail_out_of_memory(error);
    while (at < end && size < most) {
        size_t plain =
            escape_take_plain(at, size_min((size_t)(end - at), most - size), bytes + size);
        at += plain;
        size += plain;
        if (at == end || size == most)
            break;
        uint32_t character = 0;
        size_t length = escape_read(at, (size_t)(end - at), &character);
        at += length ? length : strlen(ESCAPED_NUL);
        size += (size_t)u8_uctomb((uint8_t *)bytes + size, character, LONGEST_CHARACTER);
    }
    bytes[size] = '\0';
    *text = (Source){.bytes = bytes, .size = size};
    return size <= MAX_TEXT_BYTES || text_check_size(size, field_spell(piece.field).text, error);
}

bool piece_read_ids(Piece piece, size_t id_count, Pool *pool, TextInput *input) {
    size_t count = piece.span->shape.dims[0];
    if (count > MAX_TEXT_BYTES)
        return field_fail(piece.field, ERROR_TOO_LARGE, "has %zu token ids, and the limit is %d",
                          count, MAX_TEXT_BYTES);
    uint32_t *ids = pace() ? pool_alloc(pool, count * sizeof *ids) : NULL;
    if (!ids)
        return fail_out_of_memory(piece.field->reader->error);
    *input = (TextInput){.ids = ids, .id_count = count};
    Scanner scanner = open_list(piece.span);
    for (size_t i = 0; i < count; i++) {
        Span span = scan_element(&scanner);
        uint64_t id = UINT64_MAX;
        if (span.kind == SPAN_SCALAR && decimal_skip(span.start, span.end)) {
            Decimal decimal = decimal_read(span.start, span.end);
            id = decimal_to_integer(&decimal, DTYPE_UINT32, &id) ? id : UINT64_MAX;
        }
        if (id >= id_count) {
            char expected[64];
            snprintf(expected, sizeof expected, "token ids from 0 to %zu", id_count - 1);
            return piece_refuse((Piece){piece.field, &span}, expected);
        }
        ids[i] = (uint32_t)id;
    }
    return true;
}
