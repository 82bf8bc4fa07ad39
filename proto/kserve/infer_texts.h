// Reads the input of a text model into a request. `field` is the element of the call, for errors.
#pragma once

#include "proto/embeddings/strings.h"
#include "proto/v1/request.h"

// Comes first, and is followed by one of the three ways below.
bool infer_expect_texts(JobRequest *request, const char *datatype, const Shape *shape,
                        const char *field, Error *error);

// From a JSON list, flat or by rows.
bool infer_read_texts(JobRequest *request, const Field *data, const char *field);

// From binary data: each string follows its length.
bool infer_unpack_texts(JobRequest *request, const char *bytes, size_t size, const char *field,
                        Error *error);

// One by one, and then a check that all have come.
bool infer_add_text(JobRequest *request, const void *bytes, size_t size, const char *field,
                    Error *error);
bool infer_check_texts(const JobRequest *request, const char *field, Error *error);
