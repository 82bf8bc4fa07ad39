// Finds model.vocab and model.merges in the text, and walks their rows.
#include "proto/tokeniser/tables.h"

#include <math.h>
#include <stdlib.h>
#include <unistr.h>

#include "proto/text/decimal.h"
#include "proto/text/escape.h"
#include "proto/tokeniser/tokeniser.h"

static Scanner scanner_of(Source text) {
    return (Scanner){.at = text.bytes, .end = text.bytes + text.size};
}

static bool take(Scanner *scanner, char expected) {
    bool seen = scan_peek(scanner) == expected;
    scanner->at += seen;
    return seen;
}

// Only brackets and quotes count here. Whoever reads the value checks the rest.
static bool skip_value(Scanner *scanner) {
    size_t depth = 0;
    bool in_string = false;
    for (const char *at = scanner->at; at < scanner->end; at++) {
        if (*at == '"') {
            in_string = !in_string;
        } else if (in_string) {
            at += *at == '\\' && at + 1 < scanner->end;
        } else if (*at == '{' || *at == '[') {
            depth++;
        } else if (depth == 0 && (*at == ',' || *at == '}' || *at == ']')) {
            scanner->at = at;
            return true;
        } else {
            depth -= *at == '}' || *at == ']';
        }
    }
    return false;
}

// Copies what comes before each table to `rest`, and leaves `*copied` after the last.
static void cut_from_object(Scanner *scanner, bool is_model, Tables *tables, const char **copied,
                            Buffer *rest) {
    for (bool more = take(scanner, '{'); more && scan_peek(scanner) == '"';
         more = take(scanner, ',')) {
        bool enters = !is_model && scan_sees(scanner, "\"model\"");
        Source *table = scan_sees(scanner, "\"vocab\"")    ? &tables->vocab
                        : scan_sees(scanner, "\"merges\"") ? &tables->merges
                                                           : NULL;
        if (!scan_scalar(scanner) || !take(scanner, ':'))
            return;
        if (enters) {
            cut_from_object(scanner, true, tables, copied, rest);
            return;
        }
        scan_peek(scanner);
        const char *start = scanner->at;
        if (!skip_value(scanner))
            return;
        if (is_model && table) {
            *table = (Source){.bytes = start, .size = scanner->at - start};
            buffer_append(rest, *copied, start - *copied);
            buffer_append_text(rest, "null");
            *copied = scanner->at;
        }
    }
}

bool tables_cut_out(Source file, Tables *tables, Setting *root, Error *error) {
    const char *name = TOKENISER_FILE_NAMES[TOKENISER_JSON], *copied = file.bytes;
    Scanner scanner = scanner_of(file);
    Buffer rest = {0};
    scan_take(&scanner, BYTE_ORDER_MARK);
    cut_from_object(&scanner, false, tables, &copied, &rest);
    buffer_append(&rest, copied, scanner.end - copied);
    bool done = rest.failed ? fail_out_of_memory(error)
                            : setting_parse(name, (Source){.bytes = rest.bytes, .size = rest.size},
                                            root, error);
    buffer_clear(&rest);
    return done;
}

// A walk over the rows of one table.
typedef struct {
    Scanner scanner;
    Setting table;
    Buffer text; // the strings of this row, one after the other
    size_t count;
} Rows;

static Source text_between(const Rows *rows, size_t from, size_t to) {
    return (Source){.bytes = rows->text.bytes + from, .size = to - from};
}

static bool take_string(Rows *rows) {
    Scanner *scanner = &rows->scanner;
    if (!take(scanner, '"'))
        return false;
    while (scanner->at < scanner->end && *scanner->at != '"') {
        uint32_t code = 0;
        size_t length = scan_sees(scanner, "\\u0000")
                            ? 6
                            : escape_read(scanner->at, scanner->end - scanner->at, &code);
        char *room = buffer_reserve(&rows->text, 4);
        if (!length || !room)
            return false;
        rows->text.size += u8_uctomb((uint8_t *)room, code, 4);
        scanner->at += length;
    }
    return scan_take(scanner, "\"");
}

// Rounds as `tokenizers` does: the digits first, and then their product with a power of ten. The
// last bit of a score decides between two ways to cut a word that are otherwise as good.
static bool take_number(Scanner *scanner, double *result) {
    scan_peek(scanner);
    const char *at = scanner->at, *end = decimal_skip(at, scanner->end);
    if (!end)
        return false;
    bool is_negative = *at == '-', in_fraction = false, is_full = false;
    uint64_t digits = 0;
    double exponent = 0;
    for (at += is_negative; at < end && (*at | 0x20) != 'e'; at++) {
        if (*at == '.')
            in_fraction = true;
        else if ((is_full |= digits > (UINT64_MAX - (*at - '0')) / 10))
            exponent += !in_fraction;
        else
            digits = digits * 10 + (*at - '0'), exponent -= in_fraction;
    }
    if (at < end) {
        char written[16] = "";
        memcpy(written, at + 1, end - at < (ptrdiff_t)sizeof written ? end - at - 1 : 0);
        exponent += written[0] ? strtod(written, NULL) : NAN;
    }
    double size = exponent < 0 ? digits / pow(10, -exponent) : digits * pow(10, exponent);
    *result = is_negative ? -size : size;
    scanner->at = end;
    return isfinite(size);
}

typedef bool RowReader(Rows *rows, void *context);

static bool read_rows(Source text, Setting table, const char brackets[2], RowReader *read_row,
                      void *context) {
    if (!text.bytes)
        return setting_fail(&table, "is missing");
    Rows rows = {.scanner = scanner_of(text), .table = table};
    bool done = take(&rows.scanner, brackets[0]) && buffer_reserve(&rows.text, 1);
    for (; done && !take(&rows.scanner, brackets[1]); rows.count += done) {
        rows.text.size = 0;
        done = (rows.count == 0 || take(&rows.scanner, ',')) && read_row(&rows, context);
    }
    scan_peek(&rows.scanner);
    if (rows.text.failed)
        done = fail_out_of_memory(table.error);
    else if (!done || rows.scanner.at != rows.scanner.end)
        done = setting_fail(&table, "is damaged at entry %zu%s%s", rows.count + 1,
                            rows.scanner.problem ? ": " : "",
                            rows.scanner.problem ? rows.scanner.problem : "");
    buffer_clear(&rows.text);
    return done;
}

static bool refuse_row(Rows *rows, const char *problem) {
    rows->scanner.problem = problem;
    return false;
}

static bool read_id(Rows *rows, void *vocabulary) {
    double id;
    if (!take_string(rows) || !take(&rows->scanner, ':') || !take_number(&rows->scanner, &id))
        return false;
    if (id < 0 || id > HIGHEST_ID || id != floor(id))
        return refuse_row(rows, "an id must be a whole number below 1048576");
    vocabulary_add(vocabulary, text_between(rows, 0, rows->text.size), id);
    return true;
}

static bool read_lines(Source text, Vocabulary *vocabulary, Error *error) {
    Setting file = {.file = TOKENISER_FILE_NAMES[TOKENISER_VOCAB], .error = error};
    Scanner lines = scanner_of(text);
    scan_take(&lines, BYTE_ORDER_MARK);
    for (uint32_t id = 0; lines.at < lines.end; id++) {
        const char *end = memchr(lines.at, '\n', lines.end - lines.at);
        Source line = {.bytes = lines.at, .size = (end ? end : lines.end) - lines.at};
        lines.at = end ? end + 1 : lines.end;
        line.size -= line.size && line.bytes[line.size - 1] == '\r';
        if (u8_check((const uint8_t *)line.bytes, line.size))
            return setting_fail(&file, "is damaged: line %u is not UTF-8", id + 1);
        if (id > HIGHEST_ID)
            return setting_fail(&file, "has more than %u lines", id);
        vocabulary_add(vocabulary, line, id);
    }
    return true;
}

bool tables_read_ids(const Tables *tables, const Setting *model, Vocabulary *vocabulary) {
    if (tables->is_lines)
        return read_lines(tables->vocab, vocabulary, model->error);
    return read_rows(tables->vocab, setting_member(model, "vocab"), "{}", read_id, vocabulary);
}

typedef struct {
    Vocabulary *vocabulary;
    Buffer *scores;
} Scored;

static bool read_score(Rows *rows, void *context) {
    Scored *scored = context;
    double score;
    if (!take(&rows->scanner, '[') || !take_string(rows) || !take(&rows->scanner, ',') ||
        !take_number(&rows->scanner, &score) || !take(&rows->scanner, ']'))
        return false;
    if (rows->count > HIGHEST_ID)
        return refuse_row(rows, "there are too many");
    vocabulary_add(scored->vocabulary, text_between(rows, 0, rows->text.size), rows->count);
    buffer_append(scored->scores, &score, sizeof score);
    return true;
}

bool tables_read_scores(const Tables *tables, const Setting *model, Vocabulary *vocabulary,
                        Buffer *scores) {
    return read_rows(tables->vocab, setting_member(model, "vocab"), "[]", read_score,
                     &(Scored){vocabulary, scores}) &&
           (!scores->failed || fail_out_of_memory(model->error));
}

// Leaves the two halves side by side in the row's text.
static bool take_halves(Rows *rows, size_t *middle) {
    if (take(&rows->scanner, '[')) {
        bool has_left = take_string(rows);
        *middle = rows->text.size;
        return has_left && take(&rows->scanner, ',') && take_string(rows) &&
               take(&rows->scanner, ']');
    }
    char *space = take_string(rows) ? memchr(rows->text.bytes, ' ', rows->text.size) : NULL;
    if (!space)
        return false;
    *middle = space - rows->text.bytes;
    memmove(space, space + 1, --rows->text.size - *middle);
    return true;
}

typedef struct {
    const Vocabulary *vocabulary;
    Buffer *merges;
} Merging;

static bool read_merge(Rows *rows, void *context) {
    Merging *merging = context;
    size_t middle;
    if (!take_halves(rows, &middle))
        return false;
    Merge merge = {
        vocabulary_find_text(merging->vocabulary, text_between(rows, 0, middle)),
        vocabulary_find_text(merging->vocabulary, text_between(rows, middle, rows->text.size)),
        vocabulary_find_text(merging->vocabulary, text_between(rows, 0, rows->text.size)),
    };
    if (merge.left == NO_ID || merge.right == NO_ID || merge.merged == NO_ID)
        return refuse_row(rows, "it needs a token that the vocabulary lacks");
    buffer_append(merging->merges, &merge, sizeof merge);
    return true;
}

bool tables_read_merges(const Tables *tables, const Setting *model, const Vocabulary *vocabulary,
                        Buffer *merges) {
    return read_rows(tables->merges, setting_member(model, "merges"), "[]", read_merge,
                     &(Merging){vocabulary, merges}) &&
           (!merges->failed || fail_out_of_memory(model->error));
}
