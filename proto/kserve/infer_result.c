// Makes the outputs of a job what a KServe client asked for: tensors, labels or ranked classes.
#include "compute/base/checked.h"
#include "compute/graph/build.h"
#include "compute/tensor/number.h"
#include "proto/kserve/infer.h"
#include "proto/model/labels.h"
#include "proto/text/decimal.h"

_Static_assert(CLASS_TEXT_SIZE >= 2 * DECIMAL_SIZE + 2, "a class is two numbers");

typedef struct {
    Tensor *scores;
    InferResult *result;
} Ranking;

static void build_ranking(Graph *graph, void *context) {
    const Ranking *ranking = context;
    InferResult *result = ranking->result;
    TopValues top = graph_top_k(graph, graph_constant(graph, ranking->scores),
                                (Dim)shape_columns(&result->shape), false);
    result->values = tensor_retain((Tensor *)graph_known(graph, top.values));
    result->indices = tensor_retain((Tensor *)graph_known(graph, top.indices));
    graph_output(graph, "indices", top.indices);
}

// A model's plan is shared by all of its jobs, so the ranking is folded in a graph of its own.
static bool rank(Tensor *scores, InferResult *result, Error *error) {
    GraphOptions options = {.fold = engine_fold, .single_use = true};
    Graph *graph = graph_build(&options, build_ranking, &(Ranking){scores, result}, error);
    bool ranked = graph;
    graph_destroy(graph);
    return ranked;
}

bool infer_result(const JobRequest *request, const Output *output, InferResult *result,
                  Error *error) {
    const Job *job = &request->job;
    Tensor *tensor = job_output(job, output->index);
    *result = (InferResult){.name = request->model->signature.outputs.ports[output->index].name,
                            .shape = tensor->shape,
                            .labels = job_labels(job, output->index)};
    result->is_text = output->classes || result->labels;
    result->datatype = result->is_text ? "BYTES" : DTYPES[tensor->dtype].kserve;
    if (!output->classes) {
        result->values = tensor_retain(tensor);
        return true;
    }
    if (result->labels || tensor->shape.rank == 0)
        return fail(error, ERROR_INVALID_VALUE, "outputs",
                    "classification cannot rank %.80s; ask for it on an output of scores",
                    result->name);
    result->shape.dims[tensor->shape.rank - 1] =
        size_min(output->classes, shape_columns(&tensor->shape));
    if (!request->model->steps)
        return shape_count(&result->shape) == 0 || rank(tensor, result, error);
    result->values = tensor_retain(tensor);
    result->indices = tensor_retain(job_output(job, STEPS_INDICES));
    return true;
}

static char *write_value(char *text, const Tensor *tensor, size_t index) {
    return decimal_write(text, tensor->dtype, code_load(tensor->dtype, tensor->data, index));
}

const char *infer_result_text(const InferResult *result, size_t index, char room[CLASS_TEXT_SIZE]) {
    if (result->labels)
        return label_at(result->labels, result->values, index);
    // A list of steps may have ranked more of each row than was asked for.
    size_t columns = shape_columns(&result->shape);
    size_t place = index / columns * shape_columns(&result->values->shape) + index % columns;
    // Clients read the score as a number, so it sheds JSON's quotes, and a bool is 0 or 1.
    char *end = write_value(room, result->values, place);
    if (*room == '"') {
        end -= 2;
        memmove(room, room + 1, end - room);
    } else if (result->values->dtype == DTYPE_BOOL) {
        end = decimal_write_unsigned(room, *room == 't');
    }
    *end = ':';
    *write_value(end + 1, result->indices, place) = '\0';
    return room;
}

void infer_result_clear(InferResult *result) {
    tensor_release(result->values);
    tensor_release(result->indices);
    *result = (InferResult){0};
}
