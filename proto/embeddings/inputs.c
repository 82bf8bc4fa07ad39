// Reads each form of input with one walk over its list.
#include "proto/embeddings/inputs.h"

typedef bool ReadInput(Piece piece, TextRequest *request, TextInput *input);

// With room for one more.
static bool reserve(Piece piece, size_t count, TextRequest *request) {
    request->count = count;
    request->inputs = pool_alloc(&request->pool, (count + 1) * sizeof(TextInput));
    return request->inputs || fail_out_of_memory(piece.field->reader->error);
}

static bool read_one(Piece piece, ReadInput *read, TextRequest *request) {
    return reserve(piece, 1, request) && read(piece, request, request->inputs);
}

static bool read_each(Piece list, ReadInput *read, TextRequest *request) {
    Elements elements;
    request->is_batch = true;
    if (!elements_open(list, MAX_TEXTS, &elements) || !reserve(list, elements.count, request))
        return false;
    for (size_t i = 0; i < elements.count; i++)
        if (!read(elements_next(&elements), request, &request->inputs[i]))
            return false;
    return true;
}

static bool read_text(Piece piece, TextRequest *request, TextInput *input) {
    return piece_read_text(piece, &request->pool, &input->text);
}

static bool read_text_or_ids(Piece piece, TextRequest *request, TextInput *input) {
    const TextModel *model = model_as_text(request->model);
    if (!piece_is_ids(piece) || request->ask == ASK_TOKENIZE)
        return read_text(piece, request, input);
    if (!model->token_input)
        return field_fail(piece.field, ERROR_INVALID_VALUE,
                          "holds token ids, which may be another tokeniser's; send text. In "
                          "LangChain, give OpenAIEmbeddings check_embedding_ctx_length=False. If "
                          "they are this model's own ids, load it with ?token_input=true");
    return piece_read_ids(piece, model->id_count, &request->pool, input);
}

bool inputs_read_texts(const Field *root, const Field *inputs, TextRequest *request) {
    (void)root;
    Piece piece = piece_of(inputs);
    bool is_batch = piece_is_list(piece) && !piece_is_ids(piece);
    return (is_batch ? read_each : read_one)(piece, read_text_or_ids, request);
}

static bool read_document(Piece piece, TextRequest *request, TextInput *input) {
    Field text;
    if (!json_is_object(piece.field->value))
        return piece_read_text(piece, &request->pool, &input->pair);
    return field_require(piece.field, "text", &text) &&
           piece_read_text(piece_of(&text), &request->pool, &input->pair);
}

static bool read_member(const Field *object, const char *name, TextRequest *request, Source *text) {
    Field field;
    return field_require(object, name, &field) &&
           piece_read_text(piece_of(&field), &request->pool, text);
}

bool inputs_read_documents(const Field *root, const Field *inputs, TextRequest *request) {
    Source query;
    if (!read_member(root, "query", request, &query) ||
        !read_each(piece_of(inputs), read_document, request))
        return false;
    for (size_t i = 0; i < request->count; i++)
        request->inputs[i].text = query;
    return true;
}

static bool read_sequence(Piece piece, TextRequest *request, TextInput *input) {
    if (!piece_is_list(piece))
        return read_text(piece, request, input);
    Elements texts;
    if (!elements_open(piece, SIZE_MAX, &texts))
        return false;
    // To take a longer list for a batch would misread the batch that happens to have two texts.
    if (texts.count > 2)
        return field_fail(
            piece.field, ERROR_INVALID_VALUE,
            "has %zu texts, but a flat list is one text or one pair; write a batch as "
            "[[\"first\"], [\"second\"], [\"third\"]]",
            texts.count);
    return read_text(elements_next(&texts), request, input) &&
           (texts.count == 1 ||
            piece_read_text(elements_next(&texts), &request->pool, &input->pair));
}

bool inputs_read_sequences(const Field *root, const Field *inputs, TextRequest *request) {
    // The Hugging Face Inference API, whose requests have "parameters", takes any list for a batch
    // and always answers with one.
    bool is_hosted = field_member(root, "parameters").value;
    Piece piece = piece_of(inputs);
    bool is_nested = piece.span && piece.span->shape.rank > 1;
    request->is_batch = is_hosted;
    return (is_nested || (is_hosted && piece_is_list(piece)) ? read_each : read_one)(
        piece, read_sequence, request);
}

bool inputs_read_comparison(const Field *root, const Field *inputs, TextRequest *request) {
    (void)root;
    Field sentences;
    return field_require(inputs, "sentences", &sentences) &&
           read_each(piece_of(&sentences), read_text, request) &&
           read_member(inputs, "source_sentence", request, &request->inputs[request->count++].text);
}
