// The special tokens that are put around one text or a pair: tokenizer.json's "post_processor".
#pragma once

#include "proto/tokeniser/setting.h"

enum { MAX_FRAME_PARTS = 16 };

typedef enum { PART_TEXT, PART_PAIR, PART_SPECIAL } PartKind;

typedef struct {
    PartKind kind;
    uint32_t id; // of a special token
    uint32_t type;
} Part;

// Has each of its texts just once.
typedef struct {
    Part parts[MAX_FRAME_PARTS];
    size_t count;
} Frame;

// Start from a zeroed one.
typedef struct {
    Frame frames[2];        // for one text, and for a pair
    bool trims_offsets;     // leaves a token's spaces out of them
    bool keeps_first_space; // but not a lone one before the first token, which the splitter added
} Framing;

bool framing_read(const Setting *setting, Framing *framing);

// BERT's frames, or RoBERTa's, where a pair has two separators between its texts and one type.
void framing_set_marks(Framing *framing, uint32_t cls_id, uint32_t sep_id, bool as_roberta);

// Llama's frames: each text between these two tokens. Either may be NO_ID.
void framing_set_ends(Framing *framing, uint32_t bos_id, uint32_t eos_id);
