// Reads the two long tables of tokenizer.json where they lie. As a tree, XLM-R's vocabulary alone
// would take ten times the memory and the time.
#pragma once

#include "proto/json/scan.h"
#include "proto/tokeniser/setting.h"
#include "proto/tokeniser/vocabulary.h"

// Their text. One that is absent has no bytes.
typedef struct {
    Source vocab, merges;
    bool is_lines; // `vocab` is a vocab.txt
} Tables;

// Parses all of the file but the tables, which become null.
bool tables_cut_out(Source file, Tables *tables, Setting *root, Error *error);

// Adds {"token": id, ...}, or the lines of a vocab.txt.
bool tables_read_ids(const Tables *tables, const Setting *model, Vocabulary *vocabulary);

// Adds [["token", score], ...], and appends a double to `scores` for each.
bool tables_read_scores(const Tables *tables, const Setting *model, Vocabulary *vocabulary,
                        Buffer *scores);

typedef struct {
    uint32_t left, right, merged;
} Merge;

// Appends a Merge for each of ["left right", ...] or [["left", "right"], ...].
bool tables_read_merges(const Tables *tables, const Setting *model, const Vocabulary *vocabulary,
                        Buffer *merges);
