// Finds what each node calls, and checks all that can be checked without knowing any shape.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/onnx/lowering.h"
#include "proto/onnx/reader.h"

static const struct {
    const char *name;
    int newest_opset;
    const Operator *const *tables; // up to a NULL
} DOMAINS[DOMAIN_COUNT] = {
    [DOMAIN_STANDARD] = {"", 27,
                         (const Operator *const[]){
                             ELEMENTWISE_OPERATORS, FORMULA_OPERATORS, PRODUCT_OPERATORS,
                             QUANTISED_OPERATORS, WINDOW_OPERATORS, REDUCING_OPERATORS,
                             NORMALISING_OPERATORS, ATTENTION_OPERATORS, SOURCE_OPERATORS,
                             SHAPE_OPERATORS, SLICING_OPERATORS, INDEXING_OPERATORS, NULL}},
    [DOMAIN_ML] = {"ai.onnx.ml", 5, (const Operator *const[]){ML_OPERATORS, NULL}},
    [DOMAIN_MICROSOFT] = {"com.microsoft", 1, (const Operator *const[]){MICROSOFT_OPERATORS, NULL}},
};

// The kinds of operator that gemmd leaves out on purpose.
static const struct {
    const char *kind, *names;
} LEFT_OUT[] = {
    {"control flow", "If Loop Scan"},
    {"sequences", "SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
                  "SequenceLength SequenceMap ConcatFromSequence SplitToSequence"},
    {"optional values", "Optional OptionalGetElement OptionalHasElement"},
    {"strings", "StringConcat StringNormalizer StringSplit RegexFullMatch TfIdfVectorizer"},
    {"recurrent cells", "RNN GRU LSTM"},
    {"training",
     "Adagrad Adam Gradient Momentum NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"},
};

Domain onnx_domain_named(const char *name) {
    Domain domain = 0;
    while (domain < DOMAIN_COUNT && strcmp(DOMAINS[domain].name, name) != 0)
        domain++;
    return domain;
}

static const Operator *find_row(Domain domain, const char *name) {
    for (const Operator *const *table = DOMAINS[domain].tables; *table; table++)
        for (const Operator *row = *table; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    return NULL;
}

static int compare_callees(const void *left, const void *right) {
    const Callee *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->overload, b->overload);
}

// A walk over every node, with calls expanded.
typedef struct {
    OnnxReader *reader;
    size_t node_count, operand_count;
    char missing[MESSAGE_SIZE - 64]; // ", A, B,"
    bool more_are_missing;
} Survey;

static void note_missing(Survey *survey, const OnnxNode *node, const Operator *newer_row) {
    char reason[32] = "", entry[128];
    for (size_t i = 0; i < COUNT_OF(LEFT_OUT); i++)
        if (word_index(LEFT_OUT[i].names, node->callee.name) >= 0)
            snprintf(reason, sizeof reason, " (%s)", LEFT_OUT[i].kind);
    if (newer_row)
        snprintf(reason, sizeof reason, " (before opset %d)", newer_row->since);
    snprintf(entry, sizeof entry, ", %.40s%s%.40s%s,", node->callee.domain,
             *node->callee.domain ? "." : "", node->callee.name, reason);
    if (strstr(survey->missing, entry))
        return;
    size_t start = size_max(strlen(survey->missing), 1) - 1;
    if (start + strlen(entry) < sizeof survey->missing)
        memcpy(survey->missing + start, entry, strlen(entry) + 1);
    else
        survey->more_are_missing = true;
}

static void resolve_node(Survey *survey, const OnnxBody *body, OnnxNode *node) {
    const OnnxFile *file = survey->reader->file;
    node->function = bsearch(&node->callee, file->functions, file->function_count, sizeof(OnnxBody),
                             compare_callees);
    if (node->function)
        return;
    Domain domain = onnx_domain_named(node->callee.domain);
    const Operator *row = domain < DOMAIN_COUNT ? find_row(domain, node->callee.name) : NULL;
    int64_t opset = row ? body->opsets[domain] : 0;
    if (row && opset <= 0)
        onnx_refuse(survey->reader, "%s: the model has no opset_import for its domain",
                    node->label);
    if (row && opset > DOMAINS[domain].newest_opset)
        onnx_refuse(survey->reader, "%s is of opset %" PRId64 "; gemmd reads those up to %d",
                    node->label, opset, DOMAINS[domain].newest_opset);
    node->opset = (int)opset;
    if (row && opset >= row->since)
        node->row = row;
    else
        note_missing(survey, node, row);
}

typedef void Visitor(Survey *survey, const OnnxBody *body, OnnxNode *node, const OnnxScope *scope);

static void walk(Survey *survey, OnnxBody *body, const OnnxScope *scope, Visitor *visit) {
    survey->operand_count += body->inputs.count + body->outputs.count;
    for (OnnxNode *node = body->nodes; node < body->nodes + body->node_count; node++) {
        survey->operand_count += node->inputs.count + node->outputs.count + node->attributes.count;
        if (++survey->node_count > MAX_FILE_NODES || survey->operand_count > MAX_EXPANDED_OPERANDS)
            onnx_refuse(survey->reader,
                        "%s: with its functions expanded, the model has more than %d nodes, or "
                        "these have more than %d inputs, outputs and attributes",
                        node->label, MAX_FILE_NODES, MAX_EXPANDED_OPERANDS);
        visit(survey, body, node, scope);
        if (node->function && scope->depth == MAX_CALL_DEPTH)
            onnx_refuse(survey->reader, "%s: functions call each other more than %d deep",
                        node->label, MAX_CALL_DEPTH);
        if (node->function)
            walk(survey, node->function, &(OnnxScope){node, scope, .depth = scope->depth + 1},
                 visit);
    }
}

static void resolve_once(Survey *survey, const OnnxBody *body, OnnxNode *node,
                         const OnnxScope *scope) {
    (void)scope;
    if (!node->row && !node->function)
        resolve_node(survey, body, node);
}

static const char *type_name(char type) {
    static const char LETTERS[] = "ifstIFS?";
    static const char *const NAMES[] = {
        "an integer",         "a float",          "a string",          "a tensor",
        "a list of integers", "a list of floats", "a list of strings", "of another type"};
    return NAMES[strchr(LETTERS, type) - LETTERS];
}

static void check_attributes(OnnxReader *reader, const OnnxNode *node, const OnnxScope *scope) {
    bool known[MAX_ATTRIBUTES] = {0};
    for (const char *entry = node->row->attributes; entry && *entry;) {
        char name[64];
        int length = (int)strcspn(entry, ":");
        snprintf(name, sizeof name, "%.*s", length, entry);
        char type = entry[length + 1];
        bool required = entry[length + 2] == '!';
        entry += length + 2 + required;
        entry += strspn(entry, " ");

        const OnnxAttribute *given = onnx_find_attribute(node, scope, name);
        if (!given && required)
            onnx_refuse(reader, "%s: attribute \"%s\" is missing", node->label, name);
        if (given && given->type != type)
            onnx_refuse(reader, "%s: attribute \"%s\" must be %s, but is %s", node->label, name,
                        type_name(type), type_name(given->type));
        for (size_t i = 0; i < node->attributes.count; i++)
            known[i] |= strcmp(node->attributes.at[i].name, name) == 0;
    }
    for (size_t i = 0; i < node->attributes.count; i++) {
        const OnnxAttribute *attribute = &node->attributes.at[i];
        if (!known[i])
            onnx_refuse(reader, "%s: gemmd takes no attribute \"%.60s\" for this operator",
                        node->label, attribute->name);
        if (*attribute->reference && !scope->caller)
            onnx_refuse(reader, "%s: attribute \"%s\" is a reference outside any function",
                        node->label, attribute->name);
    }
}

static void check_node(Survey *survey, const OnnxBody *body, OnnxNode *node,
                       const OnnxScope *scope) {
    (void)body;
    const Operator *row = node->row;
    size_t least = row ? (size_t)row->least_inputs : 0;
    size_t most = row ? (size_t)row->most_inputs : node->function->inputs.count;
    size_t most_outputs = row ? (size_t)row->most_outputs : node->function->outputs.count;
    if (node->inputs.count < least || node->inputs.count > most)
        onnx_refuse(survey->reader, "%s has %zu inputs, but takes from %zu to %zu", node->label,
                    node->inputs.count, least, most);
    if (node->outputs.count == 0 || node->outputs.count > most_outputs)
        onnx_refuse(survey->reader, "%s has %zu outputs, but gives from 1 to %zu", node->label,
                    node->outputs.count, most_outputs);
    if (row)
        check_attributes(survey->reader, node, scope);
}

void onnx_resolve_operators(OnnxReader *reader) {
    OnnxFile *file = reader->file;
    qsort(file->functions, file->function_count, sizeof(OnnxBody), compare_callees);
    for (size_t i = 1; i < file->function_count; i++)
        if (compare_callees(&file->functions[i - 1], &file->functions[i]) == 0)
            onnx_refuse(reader, "the function \"%.120s\" is defined twice",
                        file->functions[i].callee.name);

    Survey survey = {.reader = reader};
    walk(&survey, &file->graph, &(OnnxScope){0}, resolve_once);
    if (*survey.missing)
        onnx_refuse(reader, "the model has operators that gemmd does not run: %.*s%s",
                    (int)strlen(survey.missing) - 3, survey.missing + 2,
                    survey.more_are_missing ? " and more" : "");
    walk(&(Survey){.reader = reader}, &file->graph, &(OnnxScope){0}, check_node);
}
