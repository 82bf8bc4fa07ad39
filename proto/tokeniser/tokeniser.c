// Builds a tokeniser from its files.
#include "proto/tokeniser/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/tokeniser/config.h"

const char *const TOKENISER_FILE_NAMES[TOKENISER_FILE_COUNT] = {
    [TOKENISER_JSON] = "tokenizer.json",
    [TOKENISER_VOCAB] = "vocab.txt",
    [TOKENISER_CONFIG] = "tokenizer_config.json",
    [TOKENISER_SPECIAL_TOKENS] = "special_tokens_map.json",
    [TOKENISER_ADDED_TOKENS] = "added_tokens.json",
};

// Places in a vocabulary's text are 32-bit.
enum { LARGEST_FILE = 1 << 30 };

static void count_ids(Tokeniser *tokeniser) {
    TokeniserFacts *facts = &tokeniser->facts;
    facts->id_count =
        size_max(tokeniser->subwords.vocabulary.id_count, tokeniser->added.ids.id_count);
    for (size_t is_pair = 0; is_pair < 2; is_pair++) {
        const Frame *frame = &tokeniser->framing.frames[is_pair];
        facts->special_tokens[is_pair] = frame->count - 1 - is_pair;
        for (const Part *part = frame->parts; part < frame->parts + frame->count; part++) {
            facts->id_count = size_max(facts->id_count, part->id + 1);
            facts->type_count = size_max(facts->type_count, part->type + 1);
        }
    }
}

static const Entry *entry_at(const Tokeniser *tokeniser, size_t number, const Vocabulary **owner) {
    size_t ordinary = vocabulary_count(&tokeniser->subwords.vocabulary);
    *owner = number < ordinary ? &tokeniser->subwords.vocabulary : &tokeniser->added.ids;
    return vocabulary_entry(*owner, number < ordinary ? number : number - ordinary);
}

static bool index_ids(Tokeniser *tokeniser) {
    count_ids(tokeniser);
    if (!(tokeniser->entries = memory_alloc_zeroed(tokeniser->facts.id_count * sizeof(uint32_t))))
        return false;
    size_t count =
        vocabulary_count(&tokeniser->subwords.vocabulary) + vocabulary_count(&tokeniser->added.ids);
    const Vocabulary *owner;
    for (size_t number = 0; number < count; number++)
        tokeniser->entries[entry_at(tokeniser, number, &owner)->id] = number + 1;
    return true;
}

Source tokeniser_spell(const Tokeniser *tokeniser, uint32_t id) {
    if (id >= tokeniser->facts.id_count || !tokeniser->entries[id])
        return (Source){.bytes = ""};
    const Vocabulary *owner;
    const Entry *entry = entry_at(tokeniser, tokeniser->entries[id] - 1, &owner);
    return vocabulary_spelling(owner, entry);
}

// A model's own limit replaces "truncation", nothing is padded, and nothing is decoded.
static bool read_parts(Tokeniser *tokeniser, const Setting *root, const Tables *tables) {
    Setting normaliser = setting_member(root, "normalizer");
    Setting splitter = setting_member(root, "pre_tokenizer");
    Setting model = setting_member(root, "model"), added = setting_member(root, "added_tokens");
    Setting framing = setting_member(root, "post_processor");
    return setting_check_members(root, "version truncation padding decoder normalizer "
                                       "pre_tokenizer model added_tokens post_processor") &&
           normaliser_read(&normaliser, &tokeniser->normaliser) &&
           splitter_read(&splitter, &tokeniser->splitter) &&
           subwords_read(&model, tables, &tokeniser->subwords) &&
           added_read(&added, &tokeniser->subwords.vocabulary, &tokeniser->normaliser,
                      &tokeniser->added) &&
           framing_read(&framing, &tokeniser->framing);
}

static bool read_files(Tokeniser *tokeniser, const Source *files, Error *error) {
    TokeniserConfig config = {0};
    Setting root = {0};
    Tables tables = {0};
    if (!files[TOKENISER_JSON].bytes)
        tables = (Tables){.vocab = files[TOKENISER_VOCAB], .is_lines = true};
    bool done = config_files_read(files, &config, &tokeniser->facts, error) &&
                (tables.is_lines ? config_describe_vocab(&config, &root)
                                 : tables_cut_out(files[TOKENISER_JSON], &tables, &root, error)) &&
                config_amend(&config, &root) && read_parts(tokeniser, &root, &tables) &&
                config_amend_framing(&config, &tokeniser->added.ids, &tokeniser->framing) &&
                (index_ids(tokeniser) || fail_out_of_memory(error));
    json_decref(root.json);
    config_files_free(&config);
    return done;
}

static bool check_files(const Source *files, Error *error) {
    for (size_t i = 0; i < TOKENISER_FILE_COUNT; i++)
        if (files[i].size > LARGEST_FILE)
            return fail(error, ERROR_INVALID_DATA, NULL, "%s is larger than 1 GiB",
                        TOKENISER_FILE_NAMES[i]);
    return files[TOKENISER_JSON].bytes || files[TOKENISER_VOCAB].bytes ||
           fail(error, ERROR_INVALID_DATA, NULL,
                "the model has neither tokenizer.json nor vocab.txt; in Python, "
                "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER) writes the first");
}

Tokeniser *tokeniser_read(const Source files[TOKENISER_FILE_COUNT], Error *error) {
    if (!check_files(files, error))
        return NULL;
    Tokeniser *tokeniser = memory_alloc_zeroed(sizeof *tokeniser);
    if (tokeniser ? read_files(tokeniser, files, error) : fail_out_of_memory(error))
        return tokeniser;
    tokeniser_free(tokeniser);
    return NULL;
}

// Leaves `file` as it is if there is none. A link that leads nowhere is a damaged file.
static bool map_file(const char *folder, const char *name, Source *file, Error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    struct stat status;
    if (lstat(path, &status) != 0 && errno == ENOENT)
        return true;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *bytes = MAP_FAILED;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0)
        bytes =
            status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (bytes == MAP_FAILED)
        error_set(error, ERROR_INVALID_DATA, NULL, "cannot read %s: %s", path, strerror(errno));
    else
        *file = (Source){.bytes = bytes, .size = status.st_size};
    if (descriptor >= 0)
        close(descriptor);
    return bytes != MAP_FAILED;
}

Tokeniser *tokeniser_load(const char *folder, Error *error) {
    Source files[TOKENISER_FILE_COUNT] = {0};
    bool mapped = true;
    for (size_t i = 0; mapped && i < TOKENISER_FILE_COUNT; i++)
        mapped = map_file(folder, TOKENISER_FILE_NAMES[i], &files[i], error);
    Tokeniser *tokeniser = mapped ? tokeniser_read(files, error) : NULL;
    for (size_t i = 0; i < TOKENISER_FILE_COUNT; i++)
        if (files[i].size)
            munmap((void *)files[i].bytes, files[i].size);
    return tokeniser;
}

void tokeniser_free(Tokeniser *tokeniser) {
    if (!tokeniser)
        return;
    added_free(&tokeniser->added);
    normaliser_free(&tokeniser->normaliser);
    splitter_free(&tokeniser->splitter);
    subwords_free(&tokeniser->subwords);
    memory_free(tokeniser->entries);
    memory_free(tokeniser);
}

const TokeniserFacts *tokeniser_facts(const Tokeniser *tokeniser) {
    return &tokeniser->facts;
}
