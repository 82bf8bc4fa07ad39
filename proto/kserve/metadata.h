// What KServe clients are told about the server and its models. Any thread; no shared state.
#pragma once

#include "proto/model/model.h"

void metadata_write_server(Buffer *out);

// These two fail if KServe has no datatype for the model's input or output.
bool metadata_write_model(Buffer *out, const Model *model, Error *error);
bool metadata_write_config(Buffer *out, const Model *model, size_t max_batch_rows,
                           size_t batch_delay_us, Error *error);

// One element of the repository's index. `reason` is one word, or empty if the model is ready.
void metadata_write_index_entry(Buffer *out, const char *name, const char *reason);
