// Tokenisers from small files: what the comparison with `tokenizers` cannot show, or not offline.
#include "tests/support/suite.h"

#include <unistd.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/buffer.h"
#include "proto/json/scan.h"
#include "proto/tokeniser/tokeniser.h"
#include "tests/support/directory.h"

#define VOCAB "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncafe\n##s\nCafe\n,\n\xE4\xB8\xAD\n"
#define BPE_MODEL                                                                                  \
    "'model':{'vocab':{'a':0,'b':1,'ab':2,'\\u0120':3,'\\u0120ab':4,'aa':5},"                      \
    "'merges':['a b','\\u0120 ab','a a']}"
#define WITH(member) "{" member "," BPE_MODEL "}"
#define BYTE_LEVEL                                                                                 \
    "{'pre_tokenizer':{'type':'ByteLevel','add_prefix_space':false},'normalizer':{'type':'NFC'}"   \
    "," BPE_MODEL "}"
#define UNIGRAM                                                                                    \
    "{'pre_tokenizer':{'type':'Metaspace','replacement':'_'},'model':{'unk_id':0,'vocab':"         \
    "[['?',0],['_',-1],['a',-2],['b',-2],['ab',-3.5],['_a',-2.9e0],['\\u0000',-1]]}}"

typedef const char *Files[TOKENISER_FILE_COUNT];

static Source source_of(const char *text) {
    return (Source){.bytes = text, .size = text ? strlen(text) : 0};
}

// The JSON is written with single quotes.
static Tokeniser *read_files(const Files texts, Error *error) {
    Source files[TOKENISER_FILE_COUNT];
    for (size_t i = 0; i < TOKENISER_FILE_COUNT; i++) {
        char *copy = texts[i] ? strdup(texts[i]) : NULL;
        for (char *quote = copy; quote && (quote = strchr(quote, '\''));)
            *quote = '"';
        files[i] = source_of(copy);
    }
    Tokeniser *tokeniser = tokeniser_read(files, error);
    for (size_t i = 0; i < TOKENISER_FILE_COUNT; i++)
        free((void *)files[i].bytes);
    return tokeniser;
}

static Tokeniser *must_read(const Files texts) {
    Error error = {0};
    Tokeniser *tokeniser = read_files(texts, &error);
    ck_assert_msg(tokeniser, "%s", error.message);
    return tokeniser;
}

// Each token is written as its spelling, with a ' for each step of its type.
static void expect(const Tokeniser *tokeniser, TokeniserInput input, const char *expected) {
    Error error = {0};
    Tokens result;
    ck_assert_msg(tokeniser_encode(tokeniser, &input, &result, &error), "%s", error.message);
    Buffer found = {0};
    for (const Token *token = result.tokens; token < result.tokens + result.count; token++) {
        Source spelling = tokeniser_spell(tokeniser, token->id);
        buffer_printf(&found, "%s%.*s%s", found.size ? " " : "", (int)spelling.size, spelling.bytes,
                      token->type ? "'" : "");
    }
    buffer_printf(&found, "%s", result.was_cut ? " (cut)" : "");
    ck_assert_str_eq(found.bytes, expected);
    buffer_clear(&found);
    memory_free(result.tokens);
}

static const struct {
    Files files;
    const char *text, *tokens;
} TEXTS[] = {
    {{NULL, VOCAB},
     "CAFE\xCC\x81S,\xE4\xB8\xAD[MASK] cafex",
     "[CLS] cafe ##s , \xE4\xB8\xAD [MASK] [UNK] [SEP]"},
    {{NULL, VOCAB}, "", "[CLS] [SEP]"},
    {{NULL, BYTE_ORDER_MARK "[UNK]\r\n[CLS]\r\n[SEP]\r\ncafe"}, "cafe x", "[CLS] cafe [UNK] [SEP]"},
    {{NULL, VOCAB, "{'do_lower_case':false}"}, "Cafe Caf\xC3\xA9", "[CLS] Cafe [UNK] [SEP]"},
    {{NULL, VOCAB, "{'do_lower_case':false,'strip_accents':true}"},
     "Caf\xC3\xA9",
     "[CLS] Cafe [SEP]"},
    {{NULL, VOCAB, NULL, "{'cls_token':{'content':'[PAD]'}}"}, "", "[PAD] [SEP]"},
    {{NULL, VOCAB, NULL, NULL, "{'new':11,'old':10}"}, "NEWold", "[CLS] new old [SEP]"},
    {{NULL, VOCAB, "{'tokenizer_class':'MPNetTokenizerFast'}"}, "cafe", "<s> cafe </s>"},
    {{BYTE_LEVEL},
     "aab ab",
     "a ab \xC4\xA0"
     "ab"},
    {{BYTE_ORDER_MARK BYTE_LEVEL, NULL, "{'add_prefix_space':true}"},
     "ab",
     "\xC4\xA0"
     "ab"},
    {{BYTE_LEVEL, NULL, "{'added_tokens_decoder':{'6':{'content':'ba','lstrip':true}}}"},
     "a  bab",
     "a ba b"},
    {{BYTE_LEVEL, NULL,
      "{'tokenizer_class':'LlamaTokenizer','add_eos_token':true,'eos_token':'</s>'}"},
     "a",
     "a </s>"},
    {{WITH("'normalizer':{'type':'BertNormalizer','lowercase':false}"), NULL,
      "{'tokenizer_class':'BertTokenizer'}"},
     "AB",
     "ab"},
    {{UNIGRAM}, "ab xyzb", "_ ab _ ? b"},
};

START_TEST(texts_get_their_tokens) {
    Tokeniser *tokeniser = must_read(TEXTS[_i].files);
    expect(tokeniser, (TokeniserInput){.text = source_of(TEXTS[_i].text)}, TEXTS[_i].tokens);
    tokeniser_free(tokeniser);
}
END_TEST

START_TEST(a_pair_loses_from_its_longer_text) {
    Tokeniser *tokeniser = must_read((Files){NULL, VOCAB});
    TokeniserInput input = {source_of("cafes ,,"), source_of("cafe"), .max_tokens = 8};
    expect(tokeniser, input, "[CLS] cafe ##s , , [SEP] cafe' [SEP]'");
    input.max_tokens = 6;
    expect(tokeniser, input, "[CLS] cafe ##s [SEP] cafe' [SEP]' (cut)");
    input.cuts_left = true;
    expect(tokeniser, input, "[CLS] , , [SEP] cafe' [SEP]' (cut)");
    tokeniser_free(tokeniser);
}
END_TEST

START_TEST(facts_come_from_the_files) {
    Tokeniser *tokeniser =
        must_read((Files){NULL, VOCAB, "{'model_max_length':512,'truncation_side':'left'}"});
    const TokeniserFacts *facts = tokeniser_facts(tokeniser);
    ck_assert(facts->id_count == 10 && facts->type_count == 2 && facts->model_max_length == 512);
    ck_assert(facts->special_tokens[0] == 2 && facts->special_tokens[1] == 3 && facts->cuts_left);
    tokeniser_free(tokeniser);
    tokeniser =
        must_read((Files){NULL, VOCAB, "{'model_max_length':1000000000000000019884624838656}"});
    ck_assert_uint_eq(tokeniser_facts(tokeniser)->model_max_length, 0);
    tokeniser_free(tokeniser);
}
END_TEST

#define SPLIT(regex) WITH("'pre_tokenizer':{'type':'Split','pattern':{'Regex':'" regex "'}}")

static const struct {
    Files files;
    const char *message;
} REFUSALS[] = {
    {{NULL}, "neither tokenizer.json nor vocab.txt"},
    {{""}, "tokenizer.json is damaged"},
    {{"{'model':{'vocab':{'a':0,"}, "tokenizer.json is damaged"},
    {{"{'model':{'vocab':{'a':0,'b':x},'merges':[]}}"}, "model.vocab is damaged at entry 2"},
    {{"{'model':{'vocab':{'a':4000000000},'merges':[]}}"}, "an id must be a whole number"},
    {{"{'model':{'vocab':{'a':0},'merges':['a a']}}"},
     "model.merges is damaged at entry 1: it needs"},
    {{"{'model':{'vocab':{},'merges':[],'dropout':0.1}}"}, "model.dropout is not supported"},
    {{"{'model':{'type':'WordLevel'}}"}, "model.type is \"WordLevel\", which is not supported"},
    {{"{'model':{'unk_id':1,'vocab':[['a',0]]}}"},
     "model.unk_id must be a whole number from 0 to 0"},
    {{WITH("'normalizer':{'type':'Sequence','normalizers':[{'type':'NFC','fast':1}]}")},
     "tokenizer.json: normalizer.normalizers[0].fast is not supported"},
    {{WITH("'normalizer':{'type':'Precompiled','precompiled_charsmap':'/////wAAAAA='}")},
     "precompiled_charsmap is damaged"},
    {{WITH("'pre_tokenizer':{'type':'UnicodeScripts'}")}, "is \"UnicodeScripts\", which is not"},
    {{WITH("'post_processor':{'type':'TemplateProcessing'}")},
     "single must have each of its texts"},
    {{WITH("'added_tokens':[{'id':9,'content':'x'}]")}, "id is 9, but the next free id is 6"},
    {{SPLIT("a|[b&&c]")}, "pattern.Regex is not supported from \"&&c]\" on"},
    {{SPLIT("\\\\h")}, "is not supported from \"\\h\" on"},
    {{SPLIT("a*")}, "matches an empty text"},
    {{SPLIT("(a")}, "is not a pattern"},
    {{BYTE_LEVEL, NULL, "{'add_eos_token':true}"}, "add_eos_token is true, but"},
    {{BYTE_LEVEL, NULL, "{'split_special_tokens':true}"}, "split_special_tokens is true"},
    {{NULL, "a\n\xFF\n"}, "vocab.txt is damaged: line 2 is not UTF-8"},
    {{NULL, "a\n"}, "is \"[UNK]\", which the vocabulary lacks"},
    {{NULL, VOCAB, "{'tokenizer_class':'BertJapaneseTokenizer'}"}, "is \"BertJapaneseTokenizer\""},
    {{NULL, VOCAB, "{'do_lower_case':'no'}"},
     "tokenizer_config.json: do_lower_case must be true or"},
};

START_TEST(a_bad_file_is_refused_by_name) {
    size_t used = budget_used();
    Error error = {0};
    ck_assert_ptr_null(read_files(REFUSALS[_i].files, &error));
    ck_assert_int_eq(error.code, ERROR_INVALID_DATA);
    ck_assert_msg(strstr(error.message, REFUSALS[_i].message), "%s", error.message);
    ck_assert_uint_eq(budget_used(), used);
}
END_TEST

START_TEST(bad_input_is_refused) {
    static const char *const MALFORMED[] = {"a\xC3", "a\xED\xA0\x80", "a\xC0\x80", "a\x80"};
    Tokeniser *tokeniser = must_read((Files){NULL, VOCAB});
    Error error;
    Tokens result;
    for (size_t i = 0; i < COUNT_OF(MALFORMED); i++) {
        TokeniserInput input = {.text = source_of("a"), .pair = source_of(MALFORMED[i])};
        ck_assert(!tokeniser_encode(tokeniser, &input, &result, &error));
        ck_assert_str_eq(error.message, "the text is not UTF-8, at byte 1");
    }
    ck_assert(!tokeniser_encode(tokeniser, &(TokeniserInput){.max_tokens = 1}, &result, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "no room for the model's 2 special tokens"));
    tokeniser_free(tokeniser);
}
END_TEST

static Buffer mebibyte_of(const char *unit) {
    Buffer text = {0};
    while (text.size < 1 << 20)
        buffer_append_text(&text, unit);
    return text;
}

static const Files METHODS[] = {{NULL, VOCAB}, {BYTE_LEVEL}, {UNIGRAM}};

// Quadratic work on one of these would outlast the test's time limit.
START_TEST(one_long_run_ends) {
    static const char *const UNITS[] = {"a", " ", "\xCC\x81\xCC\xA3"};
    static const size_t COUNTS[][COUNT_OF(UNITS)] = {
        {3, 2, 2}, {1 << 19, 1 << 20, 0}, {1 << 20, 1 << 20, 2}};
    Tokeniser *tokeniser = must_read(METHODS[_i]);
    for (size_t unit = 0; unit < COUNT_OF(UNITS); unit++) {
        Buffer text = mebibyte_of(UNITS[unit]);
        TokeniserInput input = {.text = {.bytes = text.bytes, .size = text.size}};
        Tokens result;
        ck_assert(tokeniser_encode(tokeniser, &input, &result, &(Error){0}));
        ck_assert_uint_eq(result.count, COUNTS[_i][unit]);
        memory_free(result.tokens);
        buffer_clear(&text);
    }
    tokeniser_free(tokeniser);
}
END_TEST

// The memory that is left would not hold the whole text's characters.
START_TEST(a_long_text_is_read_only_as_far_as_needed) {
    Tokeniser *tokeniser = must_read(METHODS[_i]);
    Buffer text = mebibyte_of("ab cafes, ");
    TokeniserInput input = {.text = {.bytes = text.bytes, .size = text.size}, .max_tokens = 256};
    Tokens result;
    Error error;
    budget_drop_spares();
    budget_set_limit(budget_used() + (8 << 20));
    for (int side = 0; side < 2; side++) {
        input.cuts_left = side;
        ck_assert_msg(tokeniser_encode(tokeniser, &input, &result, &error), "%s", error.message);
        ck_assert(result.count == 256 && result.was_cut);
        ck_assert((result.tokens[1].start > text.size / 2) == input.cuts_left);
        memory_free(result.tokens);
    }
    input.max_tokens = 0;
    ck_assert(!tokeniser_encode(tokeniser, &input, &result, &error));
    ck_assert(error_is_shortage(&error) || error.code == ERROR_TOO_LARGE);
    buffer_clear(&text);
    tokeniser_free(tokeniser);
}
END_TEST

START_TEST(a_folder_is_loaded) {
    const char *folder = make_directory();
    char path[64];
    snprintf(path, sizeof path, "%s/vocab.txt", folder);
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(VOCAB, file) >= 0 && fclose(file) == 0);
    Error error = {0};
    Tokeniser *tokeniser = tokeniser_load(folder, &error);
    ck_assert_msg(tokeniser, "%s", error.message);
    expect(tokeniser, (TokeniserInput){.text = source_of("cafe")}, "[CLS] cafe [SEP]");
    tokeniser_free(tokeniser);

    snprintf(path, sizeof path, "%s/tokenizer_config.json", folder);
    ck_assert_int_eq(symlink("lost-blob", path), 0);
    ck_assert_ptr_null(tokeniser_load(folder, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "tokenizer_config.json: No such file"));
    remove_directory(folder);
}
END_TEST

SUITE(tokeniser) {
    tcase_add_loop_test(tests, texts_get_their_tokens, 0, COUNT_OF(TEXTS));
    tcase_add_test(tests, a_pair_loses_from_its_longer_text);
    tcase_add_test(tests, facts_come_from_the_files);
    tcase_add_loop_test(tests, a_bad_file_is_refused_by_name, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, bad_input_is_refused);
    tcase_add_loop_test(tests, one_long_run_ends, 0, COUNT_OF(METHODS));
    tcase_add_loop_test(tests, a_long_text_is_read_only_as_far_as_needed, 0, COUNT_OF(METHODS));
    tcase_add_test(tests, a_folder_is_loaded);
}
