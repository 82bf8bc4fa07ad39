// A plan and a profile list the same stages: the one with kernels and open sizes, the other with
// times and the sizes of its job.
#include "proto/v1/plan.h"

#include "compute/base/clock.h"
#include "compute/graph/formula.h"

typedef struct {
    Buffer *out;
    const Graph *graph;
    const int64_t *sizes; // NULL writes formulas
} Lister;

static void write_type(const Lister *lister, const Value *value) {
    Buffer *out = lister->out;
    buffer_printf(out, "\"dtype\":\"%s\",\"shape\":[", dtype_name(value->root->dtype));
    for (int axis = 0; axis < value->dims.rank; axis++) {
        Dim dim = value->dims.at[axis];
        buffer_append(out, ",", axis > 0);
        if (dim_is_fixed(dim))
            buffer_append_unsigned(out, dim);
        else if (lister->sizes)
            buffer_append_unsigned(out, dim_in(lister->sizes, dim));
        else
            buffer_append_json_string(out, dim_text(lister->graph, dim).text);
    }
    buffer_append_text(out, "]");
}

static void write_node(const Lister *lister, const Node *node) {
    Buffer *out = lister->out;
    const char *origin = node->origin->label ? node->origin->label : node->origin->field;
    buffer_printf(out, "{\"op\":\"%s\",\"origin\":", node_name(node));
    buffer_append_json_string(out, origin ? origin : "");
    buffer_append_text(out, ",");
    write_type(lister, node->outputs[0]);
    if (node->primitive == PRIMITIVE_PRODUCT && node->inputs[1]->root->constant) {
        buffer_append_text(out, ",\"weights\":{");
        write_type(lister, node->inputs[1]);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "}");
}

// Leaves the object open.
static void open_stage(const Lister *lister, const Plan *plan, size_t index) {
    const Stage *stage = &plan->stages[index];
    buffer_append_text(lister->out, index ? ",{\"nodes\":[" : "{\"nodes\":[");
    for (size_t i = 0; i < stage->node_count; i++) {
        buffer_append(lister->out, ",", i > 0);
        write_node(lister, stage->nodes[i]);
    }
    buffer_append_text(lister->out, "]");
}

bool plan_write(Buffer *out, const char *name, const Engine *engine, const Job *job, Error *error) {
    buffer_open_named(out, name);
    buffer_printf(out, ",\"precision\":\"%s\",\"stages\":[", PRECISION_NAMES[job->precision]);
    for (size_t i = 0; i < job->plan->stage_count; i++) {
        char kernel[KERNEL_NAME_SIZE];
        if (!engine_name_kernel(engine, job->plan, i, job->precision, kernel, error))
            return false;
        open_stage(&(Lister){out, job->plan->graph, NULL}, job->plan, i);
        buffer_printf(out, ",\"kernel\":\"%s\"}", kernel);
    }
    buffer_append_text(out, "]}\n");
    return true;
}

void plan_write_profile(Buffer *out, const Job *job) {
    const Plan *plan = job->plan;
    buffer_printf(out, "{\"arena_bytes\":%zu,\"stages\":[", job->slot_offsets[plan->slot_count]);
    for (size_t i = 0; i < plan->stage_count; i++) {
        open_stage(&(Lister){out, plan->graph, job->sizes}, plan, i);
        buffer_printf(out, ",\"time_us\":%.1f}", as_microseconds(job->profile[i].nanoseconds));
    }
    buffer_append_text(out, "]}");
}
