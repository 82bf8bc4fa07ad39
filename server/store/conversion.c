// Reads and spells a conversion, and cuts it into jobs.
#include "server/store/conversion.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "compute/base/checked.h"
#include "compute/steps/lower.h"

enum { CHUNK_VALUES = 4 << 20 };

const char *const CONVERSION_SETTINGS[] = {"to", "quantize", "block", "normalize", NULL};

// Takes 1,128 and [1,128] alike.
static bool read_block(const char *text, Shape *block, Error *error) {
    const char *next = text + (*text == '[');
    while (block->rank < MAX_RANK && isdigit((unsigned char)*next)) {
        char *end;
        size_t size = block->dims[block->rank++] = strtoull(next, &end, 10);
        if (size == 0 || size > INT32_MAX)
            break;
        if (strcmp(end, *text == '[' ? "]" : "") == 0)
            return true;
        next = *end == ',' ? end + 1 + strspn(end + 1, " ") : "";
    }
    return fail(error, ERROR_INVALID_VALUE, "block",
                "block is \"%.60s\", but must be sizes of at least 1, such as block=1,128", text);
}

bool conversion_read(const char *const values[CONVERSION_SETTING_COUNT], Conversion *conversion,
                     Error *error) {
    const char *normalize = values[SETTING_NORMALIZE], *block = values[SETTING_BLOCK];
    *conversion = (Conversion){.normalize = normalize, .quantize = values[SETTING_QUANTIZE]};
    int setting = conversion->quantize ? SETTING_QUANTIZE : SETTING_TO;
    if (conversion->quantize && values[SETTING_TO])
        return fail(error, ERROR_INVALID_VALUE, "to",
                    "to and quantize both name a dtype; keep to for a plain cast, or quantize for "
                    "automatic scales");
    if (values[setting] && !(conversion->dtype = dtype_parse(values[setting])))
        return fail(error, ERROR_INVALID_VALUE, CONVERSION_SETTINGS[setting],
                    "%s is \"%.40s\", but must be a dtype such as %s", CONVERSION_SETTINGS[setting],
                    values[setting], conversion->quantize ? "int8 or uint4" : "fp16 or bf16");
    if (normalize && strcasecmp(normalize, "l2") != 0)
        return fail(error, ERROR_INVALID_VALUE, "normalize",
                    "normalize is \"%.40s\", but can only be l2", normalize);
    if (block && !conversion->quantize)
        return fail(error, ERROR_MISSING_FIELD, "quantize",
                    "block needs quantize beside it, as in quantize=uint4&block=1,128");
    return !block || read_block(block, &conversion->block, error);
}

ConversionText conversion_text(const Conversion *conversion) {
    ConversionText text = {0};
    if (conversion->dtype)
        snprintf(text.values[conversion->quantize ? SETTING_QUANTIZE : SETTING_TO].text,
                 sizeof(ShapeText), "%s", dtype_name(conversion->dtype));
    if (conversion->block.rank > 0)
        text.values[SETTING_BLOCK] = shape_text(&conversion->block);
    if (conversion->normalize)
        text.values[SETTING_NORMALIZE] = (ShapeText){"l2"};
    return text;
}

bool conversion_equal(const Conversion *a, const Conversion *b) {
    return a->normalize == b->normalize && a->quantize == b->quantize && a->dtype == b->dtype &&
           shape_equal(&a->block, &b->block);
}

// Checkpoints keep these beside their narrow weights, as in "weight_scale_inv" or "qzeros".
// Rounding them would change every value that they stand for.
static bool names_a_scale(const char *key) {
    static const char *const WORDS[] = {"scale", "scales", "scb", "absmax",
                                        "zeros", "qzeros", "zero"};
    const char *dot = strrchr(key, '.');
    for (const char *word = dot ? dot + 1 : key; *word; word += *word != '\0') {
        size_t length = strcspn(word, "_/");
        for (size_t i = 0; i < COUNT_OF(WORDS); i++)
            if (strlen(WORDS[i]) == length && strncasecmp(word, WORDS[i], length) == 0)
                return true;
        word += length;
    }
    return false;
}

bool conversion_suits(const Conversion *conversion, const char *key, const Tensor *tensor,
                      size_t count) {
    if (!key || (conversion->normalize && count == 1))
        return true;
    if (tensor->shape.rank < 2 || (count > 1 && names_a_scale(key)))
        return false;
    return conversion->normalize ? tensor->dtype != DTYPE_BOOL
                                 : dtype_is_float(tensor->dtype) && !tensor_is_quantised(tensor);
}

bool conversion_could_give(const Conversion *conversion, const Tensor *tensor) {
    return conversion->quantize == tensor_is_quantised(tensor) &&
           (conversion->dtype ? tensor->dtype == conversion->dtype : dtype_is_float(tensor->dtype));
}

// Axes that the block leaves out get a size of 1.
static Shape full_block(const Converter *converter) {
    const Shape *given = &converter->conversion.block;
    int missing = converter->source->shape.rank - given->rank;
    if (missing <= 0)
        return *given;
    Shape block = {.rank = converter->source->shape.rank};
    for (int axis = 0; axis < block.rank; axis++)
        block.dims[axis] = axis < missing ? 1 : given->dims[axis - missing];
    return block;
}

// A chunk ends on whole blocks, and its packed values and zero points on whole bytes.
// SIZE_MAX where the tensor cannot be cut.
static size_t chunk_rows(const Converter *converter) {
    const Tensor *source = converter->source;
    size_t count = shape_count(&source->shape);
    if (source->shape.rank < 2 || count == 0 || tensor_is_quantised(source) || source->as_fp64)
        return SIZE_MAX;
    return round_up(ceil_div(CHUNK_VALUES, count / source->shape.dims[0]),
                    8 * full_block(converter).dims[0]);
}

static bool is_cut(const Converter *converter) {
    return chunk_rows(converter) < converter->source->shape.dims[0];
}

static size_t bytes_before(const Tensor *tensor, size_t row) {
    return dtype_bytes(tensor->dtype, shape_count(&tensor->shape) / tensor->shape.dims[0] * row);
}

static Tensor *next_chunk(const Converter *converter, Error *error) {
    Tensor *source = converter->source;
    // Otherwise bare numbers would be normalised in fp32.
    if (source->as_fp64 && converter->conversion.dtype == DTYPE_FP64)
        return tensor_retain(source->as_fp64);
    if (!is_cut(converter))
        return tensor_retain(source);
    Shape shape = source->shape;
    shape.dims[0] = size_min(chunk_rows(converter), shape.dims[0] - converter->rows);
    return tensor_wrap(source->dtype, &shape,
                       (char *)source->data + bytes_before(source, converter->rows), NULL, NULL,
                       error);
}

bool converter_prepare(const Converter *converter, Job *job, Error *error) {
    const Conversion *conversion = &converter->conversion;
    job->device = DEVICE_CPU; // so that stored bits do not depend on the machine
    StepList list = {.input = next_chunk(converter, error),
                     .input_field = "x",
                     .to = {.dtype = conversion->dtype,
                            .quantisation = {.automatic = conversion->quantize,
                                             .has_block = conversion->block.rank > 0,
                                             .block = full_block(converter)}}};
    bool done = list.input &&
                (!conversion->normalize || steps_add(&list, OP_L2_NORMALIZE, "normalize", error)) &&
                steps_lower(&list, job, error);
    steps_clear(&list);
    return done;
}

// Copies a chunk of the data, the scales or the zero points into the whole, made on first use.
static bool place(Tensor **whole, const Tensor *chunk, size_t first, size_t rows, Error *error) {
    if (!chunk)
        return true;
    Shape shape = chunk->shape;
    shape.dims[0] = rows;
    if (!*whole && !(*whole = tensor_create(chunk->dtype, &shape, error)))
        return false;
    memcpy((char *)(*whole)->data + bytes_before(*whole, first), chunk->data, tensor_bytes(chunk));
    return true;
}

bool converter_collect(Converter *converter, const Job *job, Error *error) {
    if (!is_cut(converter)) {
        converter->result = tensor_retain(job_output(job, STEPS_RESULT));
        converter->done = true;
        return true;
    }
    const Quantisation *parts = &job_output(job, STEPS_RESULT)->quantisation;
    size_t first = converter->rows, rows = converter->source->shape.dims[0];
    if (!place(&converter->result, job_output(job, STEPS_RESULT), first, rows, error))
        return false;
    Quantisation *whole = &converter->result->quantisation;
    if (first == 0) {
        *whole = *parts;
        whole->scale = whole->zero_point = NULL;
    }
    converter->rows += job_output(job, STEPS_RESULT)->shape.dims[0];
    converter->done = converter->rows == rows;
    size_t first_block = first / parts->block[0], blocks = ceil_div(rows, parts->block[0]);
    return place(&whole->scale, parts->scale, first_block, blocks, error) &&
           place(&whole->zero_point, parts->zero_point, first_block, blocks, error);
}
