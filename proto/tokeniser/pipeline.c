// Takes one text from its bytes to its tokens, and reads no more of a long one than is needed.
//
// That is done on a window at one end, which grows until it has enough tokens. Those near its
// inner edge may differ from the whole text's, so only the words beyond a margin count.
#include "proto/tokeniser/internal.h"

#include <unistr.h>

#include "compute/base/checked.h"
#include "proto/text/utf8.h"

enum { USUAL_BYTES_PER_TOKEN = 6, WINDOW_GROWTH = 3 };

// Bytes of the text.
typedef struct {
    size_t start, stop;
    size_t margin_edge;
} Window;

typedef struct {
    const Tokeniser *tokeniser;
    Chars raw, normalised[2];
    Matcher matcher;
    Splitting splitting;
    Cutting cutting;
    size_t margin_edge;
    size_t before_edge, up_to_edge; // tokens before the word at the edge, and with it
} Pipeline;

static void note_word(Pipeline *pipeline, ByteRange origin) {
    if (origin.start <= pipeline->margin_edge) {
        pipeline->before_edge = cutting_count(&pipeline->cutting);
        pipeline->up_to_edge = SIZE_MAX;
    } else if (pipeline->up_to_edge == SIZE_MAX) {
        pipeline->up_to_edge = cutting_count(&pipeline->cutting);
    }
}

static void take_word(void *context, const Chars *word) {
    Pipeline *pipeline = context;
    const Subwords *subwords = &pipeline->tokeniser->subwords;
    note_word(pipeline, word->origins[0]);
    subwords->cut(subwords, word, &pipeline->cutting);
}

static bool is_blank(uint32_t code) {
    return code == BYTE_LEVEL_SPACE || char_is_space(code);
}

void count_blanks(const Chars *text, uint32_t *before, uint32_t *after) {
    for (*before = 0; *before < text->count && is_blank(text->codes[*before]);)
        ++*before;
    for (*after = 0; *after < text->count && is_blank(text->codes[text->count - 1 - *after]);)
        ++*after;
}

static void take_added(Pipeline *pipeline, uint32_t id, Chars text) {
    Piece piece = {.id = id, .origin = chars_origin(&text, 0, text.count), .is_added = true};
    count_blanks(&text, &piece.spaces_before, &piece.spaces_after);
    note_word(pipeline, piece.origin);
    buffer_append(&pipeline->cutting.pieces, &piece, sizeof piece);
}

// Picks out the added tokens of one stage, and sends what lies between them on to the next.
static void run_stage(Pipeline *pipeline, AddedStage stage, Chars text) {
    const Tokeniser *tokeniser = pipeline->tokeniser;
    if (stage == ADDED_STAGE_COUNT) {
        splitter_run(&pipeline->splitting, text);
        return;
    }
    if (stage == ADDED_NORMALISED)
        text = normaliser_apply(&tokeniser->normaliser, &pipeline->matcher, text,
                                pipeline->normalised);
    AddedSearch search = {.stage = stage, .text = &text};
    size_t done = 0;
    for (uint32_t id; (id = added_next(&tokeniser->added, &search)) != NO_ID;) {
        if (done < search.match.start)
            run_stage(pipeline, stage + 1, chars_slice(&text, done, search.match.start));
        take_added(pipeline, id, chars_slice(&text, search.match.start, search.match.stop));
        done = search.match.stop;
    }
    if (done < text.count)
        run_stage(pipeline, stage + 1, chars_slice(&text, done, text.count));
}

static void run(Pipeline *pipeline, Source text, Window window) {
    pipeline->raw.count = pipeline->cutting.pieces.size = pipeline->before_edge = 0;
    pipeline->up_to_edge = SIZE_MAX;
    pipeline->margin_edge = window.margin_edge;
    chars_decode(&pipeline->raw, text.bytes, window.start, window.stop);
    run_stage(pipeline, ADDED_RAW, pipeline->raw);
}

// In solid characters. It holds any added token, even if three characters compose to each of its
// own, and the few characters that a pattern looks ahead.
static size_t margin_of(const Tokeniser *tokeniser) {
    return 3 * tokeniser->added.longest + 16;
}

static bool starts_solid(Source text, size_t at) {
    uint32_t code;
    return utf8_read(text.bytes + at, text.size - at, &code) && char_is_solid(code);
}

static Window window_at_start(const Tokeniser *tokeniser, Source text, size_t size) {
    Window window = {.stop = size};
    while (utf8_is_continuation(text.bytes[window.stop]))
        window.stop--;
    window.margin_edge = window.stop;
    for (size_t needed = margin_of(tokeniser); needed && window.margin_edge;)
        needed -= starts_solid(text, --window.margin_edge);
    return window;
}

// Patterns run from left to right, and may count, as in groups of three digits. So this window
// opens where they start afresh: at a space before a solid character.
static Window window_at_end(const Tokeniser *tokeniser, Source text, size_t size) {
    Window window = {.start = text.size - size, .stop = text.size};
    while (window.start &&
           !(text.bytes[window.start] == ' ' && starts_solid(text, window.start + 1)))
        window.start--;
    window.margin_edge = window.start;
    for (size_t needed = margin_of(tokeniser); needed && window.margin_edge < text.size;)
        needed -= starts_solid(text, window.margin_edge++);
    return window;
}

// Leaves only the tokens that the whole text has too.
static void drop_margin(Pipeline *pipeline, bool from_end) {
    Buffer *pieces = &pipeline->cutting.pieces;
    size_t count = cutting_count(&pipeline->cutting);
    size_t first = from_end ? size_min(pipeline->up_to_edge, count) : 0;
    pieces->size = ((from_end ? count : pipeline->before_edge) - first) * sizeof(Piece);
    if (first)
        memmove(pieces->bytes, pieces->bytes + first * sizeof(Piece), pieces->size);
}

static bool read_window(Pipeline *pipeline, Source text, size_t wanted, bool from_end) {
    const Tokeniser *tokeniser = pipeline->tokeniser;
    if (tokeniser->normaliser.looks_far || tokeniser->splitter.looks_far ||
        (from_end && tokeniser->added.may_join_words))
        return false;
    size_t size = size_mul(size_add(wanted, margin_of(tokeniser)), USUAL_BYTES_PER_TOKEN);
    for (; size < text.size / 2; size *= WINDOW_GROWTH) {
        Window window = (from_end ? window_at_end : window_at_start)(tokeniser, text, size);
        if (window.stop - window.start > text.size / 2)
            return false;
        size = size_max(size, window.stop - window.start);
        run(pipeline, text, window);
        drop_margin(pipeline, from_end);
        if (cutting_count(&pipeline->cutting) >= wanted)
            return true;
    }
    return false;
}

static bool free_chars(Chars *buffers, size_t count) {
    bool failed = false;
    for (size_t i = 0; i < count; i++) {
        failed |= buffers[i].failed;
        chars_free(&buffers[i]);
    }
    return failed;
}

bool pipeline_read(const Tokeniser *tokeniser, Source text, size_t wanted, bool from_end,
                   Reading *reading, Error *error) {
    Pipeline pipeline = {.tokeniser = tokeniser, .cutting.pieces = reading->pieces};
    pipeline.splitting.splitter = &tokeniser->splitter;
    pipeline.splitting.matcher = &pipeline.matcher;
    pipeline.splitting.take_word = take_word;
    pipeline.splitting.context = &pipeline;
    bool is_whole = !read_window(&pipeline, text, wanted, from_end);
    if (is_whole)
        run(&pipeline, text, (Window){.stop = text.size});
    *reading = (Reading){pipeline.cutting.pieces, cutting_count(&pipeline.cutting), is_whole};

    bool ran_short = reading->pieces.failed || pipeline.cutting.scratch.failed;
    ran_short |= free_chars(&pipeline.raw, 1);
    ran_short |= free_chars(pipeline.normalised, COUNT_OF(pipeline.normalised));
    ran_short |= free_chars(pipeline.splitting.buffers, tokeniser->splitter.count);
    buffer_clear(&pipeline.cutting.scratch);
    matcher_free(&pipeline.matcher);
    if (ran_short)
        return fail_out_of_memory(error);
    return !pipeline.matcher.failed ||
           fail(error, ERROR_INVALID_VALUE, NULL,
                "a pattern of the model's tokeniser takes too many steps on this text");
}
