// Refuses the folders of text models.
#include "server/models/text.h"

Model *text_model_read(const char *name, Folder *folder, const ModelOptions *options,
                       size_t max_value_bytes, Error *error) {
    (void)name, (void)folder, (void)options, (void)max_value_bytes;
    error_set(error, ERROR_INVALID_DATA, NULL,
              "this gemmd reads no text models from safetensors; name an .onnx file");
    return NULL;
}
