// Reads the header of a .npy file, which is a Python dictionary of three keys.
#include <stdio.h>

#include "compute/base/checked.h"
#include "proto/files/length.h"
#include "proto/files/npy.h"
#include "proto/json/scan.h"
#include "proto/text/decimal.h"

enum { VERSION_AT = 6, LENGTH_AT = 8, NEWEST_VERSION = 3, WORD_SIZE = 32 };

typedef struct {
    Scanner scanner;
    Array *array;
    Error *error;
} Parser;

static bool take(Parser *parser, const char *token) {
    scan_peek(&parser->scanner);
    return scan_take(&parser->scanner, token);
}

static bool refuse_syntax(const Parser *parser, const char *expected) {
    const Scanner *scanner = &parser->scanner;
    return fail(parser->error, ERROR_INVALID_DATA, NULL,
                "the .npy header is damaged: expected %s at `%.*s`; save the file anew", expected,
                (int)size_min(scanner->end - scanner->at, WORD_SIZE), scanner->at);
}

static bool expect(Parser *parser, const char *token) {
    return take(parser, token) || refuse_syntax(parser, token);
}

// A longer string is cut.
static bool read_string(Parser *parser, char word[WORD_SIZE]) {
    Scanner *scanner = &parser->scanner;
    take(parser, "u"); // Python 2
    char quote = scan_peek(scanner);
    const char *close = quote == '\'' || quote == '"'
                            ? memchr(scanner->at + 1, quote, scanner->end - scanner->at - 1)
                            : NULL;
    if (!close)
        return refuse_syntax(parser, "a string");
    snprintf(word, WORD_SIZE, "%.*s", (int)size_min(close - scanner->at - 1, WORD_SIZE),
             scanner->at + 1);
    scanner->at = close + 1;
    return true;
}

static const char *explain(const char *code) {
    if (strcmp(code, "f1") == 0)
        return "8-bit floats, without saying of which format; save it as .safetensors, which keeps "
               "that";
    if (strcmp(code, "l") == 0 || strcmp(code, "L") == 0 || strcmp(code, "int") == 0)
        return "integers whose width depends on the system; write \"<i8\" or \"<i4\"";
    switch (*code) {
    case 'O': return "Python objects; make it numeric, as with numpy.stack(x).astype(\"float32\")";
    case 'c': return "complex numbers; save x.real and x.imag apart";
    case 'S':
    case 'U':
    case 'T':
    case 'a': return "strings; send numbers, such as their embeddings";
    case 'M':
    case 'm': return "dates or times; convert it with x.astype(\"int64\")";
    case 'V':
        return "untyped bytes, as numpy writes for bf16 and fp8; save it as .safetensors, which "
               "keeps those dtypes";
    default: return "a dtype that gemmd lacks; convert it, as with x.astype(\"float32\")";
    }
}

// numpy writes "f4", but also reads "f", "float32" and "single", which other programs write.
static DType find_dtype(const char *code) {
    static const char LETTERS[] = "?bBhHiIqQefd";
    static const char *const SIZED[] = {"b1", "i1", "u1", "i2", "u2", "i4",
                                        "u4", "i8", "u8", "f2", "f4", "f8"};
    static const char *const WORDS[][2] = {
        {"half", "f2"},  {"single", "f4"}, {"double", "f8"}, {"float", "f8"}, {"byte", "i1"},
        {"ubyte", "u1"}, {"short", "i2"},  {"ushort", "u2"}, {"intc", "i4"},  {"uintc", "u4"}};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (strcmp(code, WORDS[i][0]) == 0)
            code = WORDS[i][1];
    if (*code && !code[1] && strchr(LETTERS, *code))
        code = SIZED[strchr(LETTERS, *code) - LETTERS];
    for (DType dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++) {
        char sized[] = {npy_kind(dtype), (char)('0' + dtype_bits(dtype) / 8), '\0'};
        const char *name = dtype_bits(dtype) >= 8 ? DTYPES[dtype].numpy : NULL;
        if ((*sized && strcmp(code, sized) == 0) || (name && strcmp(code, name) == 0))
            return dtype;
    }
    return DTYPE_NONE;
}

static bool read_descr(Parser *parser) {
    if (scan_peek(&parser->scanner) == '[')
        return fail(parser->error, ERROR_INVALID_DATA, NULL,
                    "the .npy file has a structured dtype; save one field of it, x[\"name\"]");
    char descr[WORD_SIZE];
    if (!read_string(parser, descr))
        return false;
    const char *code = descr + size_min(strspn(descr, "<>|="), 1);
    parser->array->big_endian = *descr == '>';
    parser->array->dtype = find_dtype(code);
    return parser->array->dtype ||
           fail(parser->error, ERROR_INVALID_DATA, NULL,
                "the .npy file's dtype \"%s\" stands for %s", descr, explain(code));
}

static bool read_order(Parser *parser) {
    parser->array->column_major = take(parser, "True");
    return parser->array->column_major || take(parser, "False") ||
           refuse_syntax(parser, "True or False");
}

static bool read_dimension(Parser *parser, size_t *size) {
    Scanner *scanner = &parser->scanner;
    if (!decimal_is_digit(scan_peek(scanner)))
        return refuse_syntax(parser, "a size");
    for (*size = 0; scanner->at < scanner->end && decimal_is_digit(*scanner->at); scanner->at++)
        *size = size_add(size_mul(*size, 10), *scanner->at - '0');
    take(parser, "L"); // Python 2
    return true;
}

static bool read_shape(Parser *parser) {
    Shape *shape = &parser->array->shape;
    *shape = (Shape){0};
    if (!expect(parser, "("))
        return false;
    while (!take(parser, ")")) {
        if (shape->rank == MAX_RANK)
            return fail(parser->error, ERROR_INVALID_DATA, NULL,
                        "the .npy file has more than %d dimensions; reshape it", MAX_RANK);
        if (!read_dimension(parser, &shape->dims[shape->rank++]))
            return false;
        if (!take(parser, ","))
            return expect(parser, ")");
    }
    return true;
}

static const struct {
    const char *name;
    bool (*read)(Parser *);
} KEYS[] = {{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_shape}};

static bool read_pair(Parser *parser, unsigned *seen) {
    Scanner start = parser->scanner;
    char key[WORD_SIZE];
    if (!read_string(parser, key) || !expect(parser, ":"))
        return false;
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        if (strcmp(key, KEYS[i].name) == 0) {
            *seen |= 1U << i;
            return KEYS[i].read(parser);
        }
    }
    parser->scanner = start;
    return refuse_syntax(parser, "descr, fortran_order or shape");
}

static bool read_dictionary(Parser *parser) {
    unsigned seen = 0;
    if (!expect(parser, "{"))
        return false;
    do {
        if (scan_peek(&parser->scanner) != '}' && !read_pair(parser, &seen))
            return false;
    } while (take(parser, ","));
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (!(seen >> i & 1))
            return refuse_syntax(parser, KEYS[i].name);
    return expect(parser, "}") &&
           (!scan_peek(&parser->scanner) || refuse_syntax(parser, "its end"));
}

static bool find_header(const Source *file, Scanner *header, Error *error) {
    if (!length_reaches(file, LENGTH_AT, "a .npy header", error))
        return false;
    if (memcmp(file->bytes, NPY_MAGIC, VERSION_AT) != 0)
        return fail(error, ERROR_INVALID_DATA, NULL, "the file is not .npy; use numpy.save");
    uint8_t major = file->bytes[VERSION_AT], minor = file->bytes[VERSION_AT + 1];
    if (major < 1 || major > NEWEST_VERSION || minor != 0)
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "the .npy file claims version %d.%d, and gemmd reads 1.0 to %d.0; if you sent "
                    "it with `curl -d`, which drops bytes, use `curl -T`",
                    major, minor, NEWEST_VERSION);
    size_t width = major == 1 ? 2 : 4, start = LENGTH_AT + width;
    if (!length_reaches(file, start, "a .npy header", error))
        return false;
    size_t end = start + length_read(file, LENGTH_AT, width);
    if (!length_reaches(file, end, "its header alone", error))
        return false;
    *header = (Scanner){.at = file->bytes + start, .end = file->bytes + end};
    return true;
}

bool npy_read(const Source *file, Array *array, Error *error) {
    *array = (Array){0};
    Parser parser = {.array = array, .error = error};
    if (!find_header(file, &parser.scanner, error) || !read_dictionary(&parser))
        return false;
    if (!shape_is_addressable(&array->shape))
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "the .npy header is damaged: no memory can hold the shape %s",
                    shape_text(&array->shape).text);
    array->offset = parser.scanner.end - file->bytes;
    return length_equals(file, array->offset + array_bytes(array), error);
}
