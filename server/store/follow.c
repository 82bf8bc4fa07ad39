// Keeps the models of a snapshot bound to its tensors.
#include "server/store/internal.h"

// Takes what depends on the model's tensors from the snapshot.
static bool revise(Holding *holding, const Snapshot *snapshot, Error *error) {
    const Buffer *uses = &holding->uses;
    holding->revision = holding->source_revision;
    mappings_clear(&holding->mappings);
    for (size_t at = 0; at < uses->size; at += strlen(uses->bytes + at) + 1) {
        const Holding *used = snapshot_find(snapshot, TENSOR_NAMES, uses->bytes + at);
        const BundleMember *member = used ? bundle_find(used->bundle, uses->bytes + at) : NULL;
        holding->revision =
            checksum_add_number(holding->revision, member ? member->digest.revision : 0);
        if (member)
            mappings_add_all(&holding->mappings, &used->bundle->mappings);
    }
    return !(uses->failed || holding->mappings.failed) || fail_out_of_memory(error);
}

bool follow_build(const Store *store, Holding *holding, Snapshot *snapshot, Error *error) {
    buffer_clear(&holding->uses);
    TensorLookup lookup = {snapshot, .names = &holding->uses};
    Catalog catalog = tensor_lookup_catalog(&lookup);
    holding->model = model_source_build(holding, store->options.build_model, &catalog,
                                        store->options.max_value_bytes, error);
    if (!holding->model) {
        tensor_lookup_explain(&lookup, error);
        return false;
    }
    if (holding->kind == MODEL_OF_STEPS) {
        // The model keeps the text, in the form that is saved.
        const Body *text = &holding->model->text;
        holding->source_revision = checksum_add(0, text->bytes, text->size);
    } else {
        holding->source_revision = model_source_revision(holding->bundle);
    }
    // The model has all that it needs of its files.
    bundle_release(holding->bundle);
    holding->bundle = NULL;
    return revise(holding, snapshot, error);
}

typedef struct {
    const Store *store;
    Snapshot *snapshot;
    Misfit misfit;
    Error *error;
} Following;

static bool refuse(const Holding *holding, Error *error) {
    return !error_is_shortage(error) &&
           fail(error, ERROR_IN_USE, "name",
                "the model \"%s\" uses a tensor of this change, so change or delete it first, or "
                "change all its tensors at once; after this change, %s",
                holding->name, error->message);
}

// A model that has yet to be built, or could not be.
static bool build(const Following *following, const Holding *old) {
    Error *error = following->error;
    Holding *next = holding_copy(old, 0, error);
    bool done = next;
    if (next && !follow_build(following->store, next, following->snapshot, error)) {
        done = holding_set_damage(next, error);
        if (done && old->damage && strcmp(old->damage, next->damage) == 0) {
            holding_release(next);
            return true;
        }
    }
    done = done && snapshot_put(following->snapshot, next, error);
    holding_release(next);
    return done;
}

// It keeps its text, so that a later change of its tensors can mend it.
static bool set_aside_model(Holding *holding, const Model *model, Error *cause) {
    if (!holding_set_damage(holding, cause))
        return false;
    ModelFile file = {STEPS_FILE,
                      .contents = {.bytes = model->text.bytes, .size = model->text.size}};
    holding->bundle =
        model_source_pack(holding->name, &(ModelSource){MODEL_OF_STEPS, "", &file, 1}, cause);
    if (holding->bundle)
        bundle_finish(holding->bundle);
    return holding->bundle;
}

static bool rebind(const Following *following, const Holding *old) {
    Error *error = following->error;
    TensorLookup lookup = {.snapshot = following->snapshot};
    Catalog catalog = tensor_lookup_catalog(&lookup);
    Model *model = model_follow(old->model, &catalog, error);
    if (!model && following->misfit == MISFIT_REFUSE)
        return refuse(old, error);
    tensor_lookup_explain(&lookup, error);
    bool done = model == old->model;
    Holding *next = done ? NULL : holding_copy(old, 0, error);
    if (next) {
        model_release(next->model);
        next->model = model_retain(model);
        done = revise(next, following->snapshot, error) &&
               (model || set_aside_model(next, old->model, error)) &&
               snapshot_put(following->snapshot, next, error);
    }
    holding_release(next);
    model_release(model);
    return done;
}

static bool follow(void *following, const Holding *holding) {
    if (holding->model)
        return holding->uses.size == 0 || rebind(following, holding);
    // Only a list of steps can be mended by a tensor.
    bool has_hope = holding->bundle && (!holding->damage || holding->kind == MODEL_OF_STEPS);
    return !has_hope || build(following, holding);
}

bool follow_tensors(const Store *store, Snapshot *snapshot, const char *only, Misfit misfit,
                    Error *error) {
    Following following = {store, snapshot, misfit, error};
    Tree *models = tree_retain(snapshot->names[MODEL_NAMES]);
    bool done = only ? follow(&following, tree_find(models, only))
                     : tree_each(models, NULL, follow, &following);
    tree_release(models);
    return done;
}

typedef struct {
    const Snapshot *before;
    const char *name;
    Error *error;
} Sparing;

static bool check_other(void *context, const Holding *holding) {
    const Sparing *sparing = context;
    const Holding *old = snapshot_find(sparing->before, MODEL_NAMES, holding->name);
    return !old || old->damage || old->revision == holding->revision ||
           strcmp(holding->name, sparing->name) == 0 ||
           fail(sparing->error, ERROR_IN_USE, "name",
                "the model \"%s\" uses a tensor that this load would change; give the file a name "
                "of its own, or PUT the tensor to change it for all models",
                holding->name);
}

bool follow_check_others(const Snapshot *before, const Snapshot *after, const char *name,
                         Error *error) {
    return tree_each(after->names[MODEL_NAMES], before->names[MODEL_NAMES], check_other,
                     &(Sparing){before, name, error});
}
