// Chooses the reader for a model's kind.
#include "server/models/build.h"

#include "proto/model/of_onnx.h"
#include "server/models/models.h"

Model *build_onnx_model(const char *name, OnnxSource source, const ModelOptions *options,
                        Error *error) {
    if (!options_forbid(options, FIRST_TEXT_OPTION, "is for text models, not for an ONNX file",
                        error))
        return NULL;
    source.weights = options->weights;
    bool has_precision = option_value(options, OPTION_PRECISION);
    return model_read_onnx(name, &source, has_precision ? &options->precision : NULL, error);
}

static bool open_file(void *context, const char *name, OnnxBytes *bytes, Error *error) {
    const ModelSource *source = context;
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    for (const ModelFile *file = source->files; file < source->files + source->file_count; file++) {
        if (strcmp(file->name, name) == 0) {
            *bytes = (OnnxBytes){file->contents.bytes, file->contents.size, file->mapped};
            return true;
        }
    }
    return fail(error, ERROR_INVALID_DATA, NULL,
                "the model needs the file \"%.120s\", which did not come with it; a load takes it "
                "as \"file:1/%.120s\", and the data directory only as NAME.onnx.data",
                name, name);
}

static Model *build_from_files(const char *name, const ModelSource *source, size_t max_value_bytes,
                               Error *error) {
    ModelOptions options = {0};
    OnnxSource onnx = {.open = source->file_count > 1 ? open_file : NULL,
                       .context = (void *)source,
                       .max_value_bytes = max_value_bytes};
    return options_parse(&options, source->options, error) &&
                   open_file(onnx.context, ONNX_FILE, &onnx.file, error)
               ? build_onnx_model(name, onnx, &options, error)
               : NULL;
}

Model *build_model(const char *name, const ModelSource *source, const Catalog *catalog,
                   size_t max_value_bytes, Error *error) {
    if (!models_check_name(name, error))
        return NULL;
    if (source->kind == MODEL_OF_FILES)
        return build_from_files(name, source, max_value_bytes, error);
    const Source *text = &source->files[0].contents;
    return model_read(name, (Body){.bytes = text->bytes, .size = text->size}, catalog, error);
}
