// Unicode's normal forms. libunistring's own functions would lose the characters' origins.
#pragma once

#include "proto/tokeniser/chars.h"

typedef struct {
    bool is_compatible; // the K of NFKC and NFKD
    bool is_composed;
} NormalForm;

// `out` must be empty.
void normal_form_apply(NormalForm form, const Chars *in, Chars *out);
