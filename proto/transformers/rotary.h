// Rotary position embeddings: how fast each pair of a head's values turns.
#pragma once

#include "compute/graph/graph.h"
#include "proto/tokeniser/setting.h"

typedef struct {
    float frequencies[MAX_HEAD_SIZE / 2];
} Rotary;

// `scaling` is rope_scaling or rope_parameters, and may be absent. It may replace `theta`.
bool rotary_read(const Setting *scaling, double theta, size_t head_size, Rotary *rotary);

// For each token: [tokens][1][1][size / 2], and [tokens][1][2][size / 2] with a sign for each half.
typedef struct {
    Value *cosines, *sines;
} Angles;

Angles rotary_angles(Graph *graph, const Rotary *rotary, size_t head_size, Value *positions);

// Turns [tokens][heads][size] in two passes.
Value *rotary_turn(Graph *graph, const Angles *angles, Value *heads);
