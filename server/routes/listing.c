// Adds revisions to the summaries of proto/, and puts those in lists.
#include "server/routes/listing.h"

#include "compute/base/pace.h"
#include "proto/embeddings/reply.h"
#include "proto/v1/reply.h"

static void write_revision(Buffer *out, Checksum revision) {
    buffer_append_text(out, ",\"revision\":\"");
    buffer_append_text(out, hex_text(revision).text);
    buffer_append_text(out, "\"");
}

static void reopen_object(Buffer *out) {
    out->size -= !out->failed;
}

void listing_open_tensor(Buffer *out, const BundleMember *member) {
    reply_write_tensor_summary(out, member->name, member->tensor);
    reopen_object(out);
    write_revision(out, member->digest.revision);
}

void listing_open_model(Buffer *out, const Holding *model) {
    model_write_summary(out, model->model);
    reopen_object(out);
    write_revision(out, model->revision);
}

void listing_write_model(Buffer *out, const Holding *model) {
    listing_open_model(out, model);
    buffer_append_text(out, "}\n");
}

typedef struct {
    Buffer *out;
    size_t count;
} List;

static bool begin_element(List *list) {
    buffer_append(list->out, ",", list->count > 0);
    return pace_at(list->count++);
}

static bool add_members(List *list, const Bundle *bundle) {
    for (size_t i = 0; i < bundle->count; i++) {
        if (!begin_element(list))
            return false;
        listing_open_tensor(list->out, &bundle->members[i]);
        buffer_append_text(list->out, "}");
    }
    return true;
}

void listing_write_bundle(Buffer *out, const Bundle *bundle) {
    if (bundle->has_keys) {
        buffer_open_named(out, bundle->name);
        buffer_append_text(out, ",\"tensors\":[");
        add_members(&(List){.out = out}, bundle);
        buffer_append_text(out, "]");
        write_revision(out, bundle->revision);
    } else {
        listing_open_tensor(out, bundle->members);
    }
    buffer_append_text(out, "}\n");
}

static bool add_if_sound(void *context, const Holding *holding) {
    List *list = context;
    if (holding->damage)
        return true;
    if (holding->space == TENSOR_NAMES)
        return add_members(list, holding->bundle);
    bool goes_on = begin_element(list);
    listing_open_model(list->out, holding);
    buffer_append_text(list->out, "}");
    return goes_on;
}

static bool add_if_damaged(void *context, const Holding *holding) {
    List *list = context;
    if (!holding->damage)
        return true;
    buffer_append_text(list->out, list->count == 0 ? "],\"damaged\":[" : "");
    bool goes_on = begin_element(list);
    buffer_open_named(list->out, holding->name);
    buffer_append_text(list->out, ",\"error\":");
    buffer_append_json_string(list->out, holding->damage);
    buffer_append_text(list->out, "}");
    return goes_on;
}

static bool add_for_openai(void *context, const Holding *holding) {
    List *list = context;
    if (holding->damage)
        return true;
    bool goes_on = begin_element(list);
    openai_write_model(list->out, holding->name);
    return goes_on;
}

void listing_write_all(Buffer *out, const Snapshot *snapshot, NameSpace space) {
    buffer_append_text(out, space == MODEL_NAMES ? "{\"models\":[" : "{\"tensors\":[");
    if (tree_each(snapshot->names[space], NULL, add_if_sound, &(List){.out = out}) &&
        snapshot->usage.damaged > 0)
        tree_each(snapshot->names[space], NULL, add_if_damaged, &(List){.out = out});
    if (space == MODEL_NAMES) {
        buffer_append_text(out, "],\"object\":\"list\",\"data\":[");
        tree_each(snapshot->names[space], NULL, add_for_openai, &(List){.out = out});
    }
    buffer_append_text(out, "]}\n");
}
