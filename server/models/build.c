// Chooses the reader for a model's kind.
#include "server/models/build.h"

#include "server/models/models.h"

Model *build_model(const char *name, const ModelSource *source, const Catalog *catalog,
                   Error *error) {
    if (!models_check_name(name, error))
        return NULL;
    const Source *first = &source->files[0].contents;
    if (source->kind == MODEL_OF_STEPS)
        return model_read(name, (Body){.bytes = first->bytes, .size = first->size}, catalog, error);
    error_set(error, ERROR_INVALID_DATA, NULL, "this gemmd reads no models but lists of steps");
    return NULL;
}
