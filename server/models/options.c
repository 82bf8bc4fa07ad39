// Reads and spells a model's options. Those for weights are spelled as for tensor uploads.
#include "server/models/options.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "proto/text/nearest.h"
#include "server/store/conversion.h"

const char *const OPTION_NAMES[] = {"to",      "quantize",   "block",       "precision",
                                    "pooling", "max_tokens", "token_input", NULL};

static size_t find_word(const char *text, const char *const *words, size_t count) {
    size_t index = 0;
    while (index < count && strcmp(text, words[index]) != 0)
        index++;
    return index;
}

bool options_set(ModelOptions *options, Option option, const char *value, size_t length,
                 Error *error) {
    const char *name = OPTION_NAMES[option];
    if (option_value(options, option))
        return fail(error, ERROR_INVALID_VALUE, name, "the option %s is given twice", name);
    if (length == 0 || length >= OPTION_SIZE || memchr(value, '&', length))
        return fail(error, ERROR_INVALID_VALUE, name, "%s is \"%.*s\", which is no value for it",
                    name, (int)size_min(length, OPTION_SIZE), value);
    memcpy(options->values[option], value, length);
    return true;
}

// Files lay weights out either way round, and a block always runs along the sum of a product.
static bool read_block(const Shape *block, size_t *size, Error *error) {
    *size = block->rank ? shape_count(block) : 0;
    for (int axis = 0; axis < block->rank; axis++)
        if (block->dims[axis] == *size)
            return true;
    return block->rank == 0 ||
           fail(error, ERROR_INVALID_VALUE, "block",
                "block is %s, but a model's weights take blocks along one axis, such as block=128",
                shape_text(block).text);
}

static bool read_weights(ModelOptions *options, Error *error) {
    const char *values[CONVERSION_SETTING_COUNT] = {
        [SETTING_TO] = option_value(options, OPTION_TO),
        [SETTING_QUANTIZE] = option_value(options, OPTION_QUANTIZE),
        [SETTING_BLOCK] = option_value(options, OPTION_BLOCK)};
    Conversion conversion;
    if (!conversion_read(values, &conversion, error))
        return false;
    DType dtype = conversion.dtype;
    if (dtype == DTYPE_FP8E8M0)
        return fail(error, ERROR_INVALID_VALUE, conversion.quantize ? "quantize" : "to",
                    "fp8e8m0 has no sign, so it cannot hold weights");
    if (conversion.quantize && (dtype == DTYPE_BOOL || dtype_bits(dtype) > 8))
        return fail(error, ERROR_INVALID_VALUE, "quantize",
                    "quantize is %s, but must be a dtype of at most 8 bits, such as int8 or uint4",
                    dtype_name(dtype));
    if (dtype && !conversion.quantize && !dtype_is_float(dtype))
        return fail(error, ERROR_INVALID_VALUE, "to",
                    "to is %s, which would cut the fractions off the weights; use quantize for "
                    "an integer dtype",
                    dtype_name(dtype));
    *(conversion.quantize ? &options->weights.quantise : &options->weights.to) = dtype;
    return read_block(&conversion.block, &options->weights.block, error);
}

static bool read_precision(ModelOptions *options, Error *error) {
    const char *text = option_value(options, OPTION_PRECISION);
    options->precision = text ? find_word(text, PRECISION_NAMES, PRECISION_COUNT) : PRECISION_FULL;
    return options->precision < PRECISION_COUNT ||
           fail(error, ERROR_INVALID_VALUE, "precision",
                "precision is \"%s\", which is unknown; %s", text,
                advise_on_names(nearest_name(text, PRECISION_NAMES, PRECISION_COUNT),
                                PRECISION_NAMES, PRECISION_COUNT)
                    .text);
}

bool options_check(ModelOptions *options, Error *error) {
    if (!read_weights(options, error) || !read_precision(options, error))
        return false;
    options->weights.spares_a_bit =
        options->precision == PRECISION_INT8 && options->weights.quantise == DTYPE_INT8;
    return true;
}

static bool parse_pair(ModelOptions *options, const char *pair, size_t length, Error *error) {
    char name[OPTION_SIZE];
    size_t name_length = strcspn(pair, "=&"), skipped = size_min(name_length + 1, length);
    snprintf(name, sizeof name, "%.*s", (int)size_min(name_length, OPTION_SIZE - 1), pair);
    Option option = find_word(name, OPTION_NAMES, OPTION_COUNT);
    return option < OPTION_COUNT
               ? options_set(options, option, pair + skipped, length - skipped, error)
               : fail(error, ERROR_UNKNOWN_FIELD, name, "the option \"%s\" is unknown; %s", name,
                      advise_on_names(nearest_name(name, OPTION_NAMES, OPTION_COUNT), OPTION_NAMES,
                                      OPTION_COUNT)
                          .text);
}

bool options_parse(ModelOptions *options, const char *query, Error *error) {
    while (*(query += strspn(query, "&"))) {
        size_t length = strcspn(query, "&");
        if (!parse_pair(options, query, length, error))
            return false;
        query += length;
    }
    return options_check(options, error);
}

bool options_forbid(const ModelOptions *options, Option first, const char *reason, Error *error) {
    for (Option option = first; option < OPTION_COUNT; option++)
        if (option_value(options, option))
            return fail(error, ERROR_UNKNOWN_FIELD, OPTION_NAMES[option], "the option %s %s",
                        OPTION_NAMES[option], reason);
    return true;
}

OptionsText options_text(const ModelOptions *options) {
    OptionsText query = {""};
    for (Option option = 0; option < OPTION_COUNT; option++) {
        size_t used = strlen(query.text);
        if (option_value(options, option))
            snprintf(query.text + used, sizeof query.text - used, "%s%s=%s", used ? "&" : "",
                     OPTION_NAMES[option], options->values[option]);
    }
    return query;
}
