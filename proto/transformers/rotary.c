// Angles are computed for each job, which costs far less than one layer and needs no table.
#include "proto/transformers/rotary.h"

#include <math.h>
#include <string.h>

#include "compute/graph/build.h"

typedef enum { SCALING_NONE, SCALING_LINEAR, SCALING_LLAMA3 } ScalingKind;

typedef struct {
    ScalingKind kind;
    double theta, factor, low, high, trained_length;
} Stretch;

static bool read_stretch(const Setting *scaling, Stretch *stretch) {
    static const char *const KINDS[] = {"default", "linear", "llama3"};
    Setting type = setting_member(scaling, "rope_type");
    if (!type.json)
        type = setting_member(scaling, "type");
    size_t kind = SCALING_NONE;
    if (type.json && !setting_choose(&type, KINDS, &kind))
        return false;
    stretch->kind = (ScalingKind)kind;
    return setting_check_members(scaling, "rope_type rope_theta factor low_freq_factor "
                                          "high_freq_factor original_max_position_embeddings") &&
           setting_read_positive(scaling, "rope_theta", &stretch->theta) &&
           setting_read_positive(scaling, "factor", &stretch->factor) &&
           setting_read_positive(scaling, "low_freq_factor", &stretch->low) &&
           setting_read_positive(scaling, "high_freq_factor", &stretch->high) &&
           setting_read_positive(scaling, "original_max_position_embeddings",
                                 &stretch->trained_length) &&
           (kind != SCALING_LLAMA3 ||
            (stretch->trained_length > 0 && stretch->high > stretch->low) ||
            setting_fail(scaling, "needs original_max_position_embeddings, and a high_freq_factor "
                                  "above its low_freq_factor"));
}

// Llama 3 slows the slow turns only, and blends between the two.
static double share_kept(const Stretch *stretch, double frequency) {
    if (stretch->kind != SCALING_LLAMA3)
        return stretch->kind == SCALING_NONE;
    double turns = stretch->trained_length * frequency / (2 * M_PI);
    return fmin(fmax((turns - stretch->low) / (stretch->high - stretch->low), 0), 1);
}

bool rotary_read(const Setting *scaling, double theta, size_t head_size, Rotary *rotary) {
    Stretch stretch = {.theta = theta, .factor = 1};
    if (scaling->json && !read_stretch(scaling, &stretch))
        return false;
    for (size_t i = 0; i < head_size / 2; i++) {
        double frequency = pow(stretch.theta, -2 * (double)i / (double)head_size);
        double kept = share_kept(&stretch, frequency);
        rotary->frequencies[i] = (float)(frequency * (kept + (1 - kept) / stretch.factor));
    }
    return true;
}

static Value *constant_of(Graph *graph, const float *values, Shape shape) {
    Value *value = graph_new_constant(graph, DTYPE_FP32, &shape);
    memcpy(value->constant->data, values, tensor_bytes(value->constant));
    return value;
}

Angles rotary_angles(Graph *graph, const Rotary *rotary, size_t head_size, Value *positions) {
    Value *column = graph_reshape(graph, graph_cast(graph, positions, DTYPE_FP32),
                                  &(Dims){4, {positions->dims.at[0], 1, 1, 1}});
    Value *angles =
        graph_binary(graph, OP_MUL, column,
                     constant_of(graph, rotary->frequencies, (Shape){1, {head_size / 2}}));
    Value *signs = constant_of(graph, (float[]){-1, 1}, (Shape){2, {2, 1}});
    Value *cosines = graph_unary(graph, OP_COS, angles);
    return (Angles){cosines,
                    graph_binary(graph, OP_MUL, graph_unary(graph, OP_SIN, angles), signs)};
}

Value *rotary_turn(Graph *graph, const Angles *angles, Value *heads) {
    const Dim *sizes = heads->dims.at;
    Value *halves = graph_reshape(graph, heads, &(Dims){4, {sizes[0], sizes[1], 2, sizes[2] / 2}});
    Value *crossed =
        graph_binary(graph, OP_MUL, graph_slice(graph, halves, 2, 1, 2, -1), angles->sines);
    Value *straight = graph_binary(graph, OP_MUL, halves, angles->cosines);
    return graph_reshape(graph, graph_binary(graph, OP_ADD, straight, crossed), &heads->dims);
}
