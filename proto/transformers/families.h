// What tells one family of transformers from another. A new family is a row of families.c.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { NO_ACTIVATION = -1 };

typedef enum {
    POOLING_DEFAULT,
    POOLING_MEAN,
    POOLING_CLS,
    POOLING_LAST,
    POOLING_MAX,
    POOLING_MEAN_SQRT_LENGTH,
    POOLING_WEIGHTED_MEAN,
    POOLING_COUNT
} Pooling;

typedef enum {
    POSITIONS_LEARNED,
    POSITIONS_AFTER_PADDING, // learned, and counted on from the padding token's id
    POSITIONS_ROTARY,
} Positions;

// The modules that can have a bias.
typedef enum {
    BIAS_QKV = 1,
    BIAS_ATTENTION_OUT = 2,
    BIAS_FEED_FORWARD = 4,
    BIAS_NORM = 8,
    BIAS_HEAD = 16,
    BIAS_LOGITS = 32,
    BIAS_ALL = 63,
} Bias;

// Keys of config.json. NULL where the family has no such setting.
typedef struct {
    const char *width, *inner_width, *layers, *heads, *activation, *epsilon;
    const char *shared_heads, *head_size, *theta, *local_theta;
    const char *head_activation, *head_pooling;
} ConfigKeys;

// A linear module, or the `part`-th of `parts` equal runs of its rows.
typedef struct {
    const char *name;
    size_t part, parts;
} Linear;

// Names of modules. NULL where the family has none.
typedef struct {
    const char *words, *positions, *types, *embedding_norm, *final_norm;
    const char *distances; // a bias of attention for each bucket of distances
    const char *layers;    // then comes the layer's number, and one of the names below
    Linear query, key, value, attention_out;
    Linear activated, gated, feed_out; // feed_out(activation(activated(x)) * gated(x))
    const char *attention_norm, *feed_norm, *query_norm, *key_norm;
} BodyNames;

// For sequence classification: logits(norm(activation(dense(pooled)))).
typedef struct {
    Pooling pooling;
    const char *dense, *norm, *logits;
    int activation;
} HeadNames;

// Which layers attend within a window, unless `layer_types` says so.
typedef enum {
    WINDOWS_NONE,
    WINDOWS_BETWEEN_GLOBAL, // all but every global_attn_every_n_layers-th
    WINDOWS_IN_LAST_LAYERS, // from max_window_layers on, under use_sliding_window
} WindowRule;

typedef struct {
    const char *name; // its model_type
    const ConfigKeys *keys;
    const BodyNames *body;
    const HeadNames *head;
    double epsilon, theta; // unless config.json has them
    Positions positions;
    WindowRule windows;
    unsigned biases,
        optional_biases;   // sets of Bias: always there, and there if config.json says so
    bool norms_first;      // a norm comes before each block, and not after its residual
    bool skips_first_norm; // as the embedding's own has just run
    bool has_rms_norms, norms_heads, is_causal;
} TransformerFamily;

extern const TransformerFamily TRANSFORMER_FAMILIES[];
extern const size_t TRANSFORMER_FAMILY_COUNT;
