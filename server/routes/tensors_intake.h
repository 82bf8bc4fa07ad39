// The body of an upload. JSON and small files stay in Exchange.body; large files go to a draft.
#pragma once

#include "server/store/bundle.h"
#include "server/transport/exchange.h"

// Start from a zeroed one.
typedef struct {
    // In place of sniff_format, if it is set.
    bool (*sniff)(const char *bytes, size_t size, FileFormat *format, Error *error);
    size_t announced;
    bool sniffed;
    size_t json_length; // of a binary body, else 0
    FileFormat format;

    Draft draft;
    size_t lead;    // the gap before the file, in which a longer header can be written later
    Source mapping; // the file in the draft, once it has been opened

    // While a pool thread writes a batch, these and the draft are its own.
    bool writing;
    Buffer batch;
    Error error;
} TensorUpload;

// An Intake's two calls, for an exchange whose state starts with a TensorUpload.
bool upload_begin(Exchange *exchange, size_t announced, Error *error);
bool upload_take(Exchange *exchange, const char *bytes, size_t size, Error *error);

// Off the loop, once all is in: sets the format, and for a file gives all of its bytes.
bool upload_open(Exchange *exchange, Source *file, Error *error);

// May take long, as it frees the draft.
void upload_clear(TensorUpload *upload);
