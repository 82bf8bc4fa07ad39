// The families, with the names that transformers gives their settings and weights.
#include "proto/transformers/families.h"

#include "compute/base/checked.h"
#include "compute/graph/op.h"

#define USUAL_SIZES "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"

static const ConfigKeys BERT_KEYS = {USUAL_SIZES, "hidden_act", .epsilon = "layer_norm_eps"};

static const ConfigKeys DISTILBERT_KEYS = {"dim", "hidden_dim", "n_layers", "n_heads",
                                           .activation = "activation"};

static const ConfigKeys MODERNBERT_KEYS = {USUAL_SIZES,
                                           "hidden_activation",
                                           "norm_eps",
                                           .theta = "global_rope_theta",
                                           .local_theta = "local_rope_theta",
                                           .head_activation = "classifier_activation",
                                           .head_pooling = "classifier_pooling"};

static const ConfigKeys LLAMA_KEYS = {USUAL_SIZES,           "hidden_act", "rms_norm_eps",
                                      "num_key_value_heads", "head_dim",   .theta = "rope_theta"};

#define BERT_EMBEDDINGS                                                                            \
    .words = "embeddings.word_embeddings", .positions = "embeddings.position_embeddings",          \
    .embedding_norm = "embeddings.LayerNorm"

static const BodyNames BERT = {
    BERT_EMBEDDINGS,
    .types = "embeddings.token_type_embeddings",
    .layers = "encoder.layer",
    .query.name = "attention.self.query",
    .key.name = "attention.self.key",
    .value.name = "attention.self.value",
    .attention_out.name = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .activated.name = "intermediate.dense",
    .feed_out.name = "output.dense",
    .feed_norm = "output.LayerNorm",
};

static const BodyNames DISTILBERT = {
    BERT_EMBEDDINGS,
    .layers = "transformer.layer",
    .query.name = "attention.q_lin",
    .key.name = "attention.k_lin",
    .value.name = "attention.v_lin",
    .attention_out.name = "attention.out_lin",
    .attention_norm = "sa_layer_norm",
    .activated.name = "ffn.lin1",
    .feed_out.name = "ffn.lin2",
    .feed_norm = "output_layer_norm",
};

static const BodyNames MPNET = {
    BERT_EMBEDDINGS,
    .distances = "encoder.relative_attention_bias",
    .layers = "encoder.layer",
    .query.name = "attention.attn.q",
    .key.name = "attention.attn.k",
    .value.name = "attention.attn.v",
    .attention_out.name = "attention.attn.o",
    .attention_norm = "attention.LayerNorm",
    .activated.name = "intermediate.dense",
    .feed_out.name = "output.dense",
    .feed_norm = "output.LayerNorm",
};

static const BodyNames MODERNBERT = {
    .words = "embeddings.tok_embeddings",
    .embedding_norm = "embeddings.norm",
    .final_norm = "final_norm",
    .layers = "layers",
    .query = {"attn.Wqkv", 0, 3},
    .key = {"attn.Wqkv", 1, 3},
    .value = {"attn.Wqkv", 2, 3},
    .attention_out.name = "attn.Wo",
    .attention_norm = "attn_norm",
    .activated = {"mlp.Wi", 0, 2},
    .gated = {"mlp.Wi", 1, 2},
    .feed_out.name = "mlp.Wo",
    .feed_norm = "mlp_norm",
};

static const BodyNames LLAMA = {
    .words = "embed_tokens",
    .final_norm = "norm",
    .layers = "layers",
    .query.name = "self_attn.q_proj",
    .key.name = "self_attn.k_proj",
    .value.name = "self_attn.v_proj",
    .query_norm = "self_attn.q_norm",
    .key_norm = "self_attn.k_norm",
    .attention_out.name = "self_attn.o_proj",
    .attention_norm = "input_layernorm",
    .activated.name = "mlp.gate_proj",
    .gated.name = "mlp.up_proj",
    .feed_out.name = "mlp.down_proj",
    .feed_norm = "post_attention_layernorm",
};

static const HeadNames BERT_HEAD = {POOLING_CLS, "pooler.dense", NULL, "classifier", OP_TANH};
static const HeadNames DISTILBERT_HEAD = {POOLING_CLS, "pre_classifier", NULL, "classifier",
                                          OP_RELU};
static const HeadNames ROBERTA_HEAD = {POOLING_CLS, "classifier.dense", NULL, "classifier.out_proj",
                                       OP_TANH};
static const HeadNames MODERNBERT_HEAD = {POOLING_CLS, "head.dense", "head.norm", "classifier",
                                          OP_GELU};
static const HeadNames LLAMA_HEAD = {POOLING_LAST, NULL, NULL, "score", NO_ACTIVATION};

#define ENCODER .epsilon = 1e-12, .biases = BIAS_ALL
#define DECODER                                                                                    \
    &LLAMA_KEYS, &LLAMA, &LLAMA_HEAD, .epsilon = 1e-6, .theta = 1e4,                               \
                                      .positions = POSITIONS_ROTARY, .norms_first = true,          \
                                      .has_rms_norms = true, .is_causal = true

const TransformerFamily TRANSFORMER_FAMILIES[] = {
    {"bert", &BERT_KEYS, &BERT, &BERT_HEAD, ENCODER},
    {"distilbert", &DISTILBERT_KEYS, &DISTILBERT, &DISTILBERT_HEAD, ENCODER},
    {"roberta", &BERT_KEYS, &BERT, &ROBERTA_HEAD, ENCODER, .positions = POSITIONS_AFTER_PADDING},
    {"xlm-roberta", &BERT_KEYS, &BERT, &ROBERTA_HEAD, ENCODER,
     .positions = POSITIONS_AFTER_PADDING},
    {"mpnet", &BERT_KEYS, &MPNET, &ROBERTA_HEAD, ENCODER, .positions = POSITIONS_AFTER_PADDING},
    {"modernbert", &MODERNBERT_KEYS, &MODERNBERT, &MODERNBERT_HEAD, .epsilon = 1e-5, .theta = 16e4,
     .positions = POSITIONS_ROTARY, .windows = WINDOWS_BETWEEN_GLOBAL, .biases = BIAS_LOGITS,
     .optional_biases = BIAS_ALL, .norms_first = true, .skips_first_norm = true},
    {"llama", DECODER, .optional_biases = BIAS_QKV | BIAS_ATTENTION_OUT | BIAS_FEED_FORWARD},
    {"qwen2", DECODER, .windows = WINDOWS_IN_LAST_LAYERS, .biases = BIAS_QKV},
    {"qwen3", DECODER, .windows = WINDOWS_IN_LAST_LAYERS,
     .optional_biases = BIAS_QKV | BIAS_ATTENTION_OUT, .norms_heads = true},
};

const size_t TRANSFORMER_FAMILY_COUNT = COUNT_OF(TRANSFORMER_FAMILIES);
