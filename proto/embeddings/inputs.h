// The forms in which requests give their texts. Each reader fills the request's inputs.
#pragma once

#include "proto/embeddings/request.h"

// A text or a list of token ids, or a list of those.
bool inputs_read_texts(const Field *root, const Field *inputs, TextRequest *request);

// A list of strings or of {"text"}, each of which is paired with the root's "query".
bool inputs_read_documents(const Field *root, const Field *inputs, TextRequest *request);

// A text, [text] or [text, pair], or a list of the last two.
bool inputs_read_sequences(const Field *root, const Field *inputs, TextRequest *request);

// {"source_sentence", "sentences"}. The source becomes the last input.
bool inputs_read_comparison(const Field *root, const Field *inputs, TextRequest *request);
