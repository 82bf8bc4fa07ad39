// One change of any number of tensors and models. Readers see all of it or none, and so does a
// restart after a crash.
//
// Start with `store` set and the rest zeroed, add edits, commit, and end with change_clear. Adding
// an edit does the slow work, without holding up other writers. All of it belongs off the loop.
#pragma once

#include "server/store/store.h"

// If-Match and If-None-Match, for one name. Each is NULL where absent.
typedef struct {
    const char *if_match, *if_none_match;
    NameSpace space;
    const char *name;
} Precondition;

bool precondition_check(const Precondition *precondition, const Snapshot *snapshot, Error *error);

typedef struct {
    Store *store;
    Precondition precondition;
    bool spares_other_models; // fail with 409 rather than alter a model that it does not put
    Mappings sources;         // of stored tensors that its edits were made from

    Snapshot *before, *after; // once it is committed
    Buffer edits;             // private
} Change;

// An upload that lies in a draft, which may become the stored file. The edit takes the draft over.
typedef struct {
    Draft *draft;
    const Source *mapping;
} Uploaded;

// Takes over an unfinished bundle, even on failure, and returns it as it will be stored; or NULL.
// `uploaded` may be NULL.
const Bundle *change_put_tensors(Change *change, Bundle *bundle, const Uploaded *uploaded,
                                 Error *error);

// Takes over an unfinished bundle of rows for some of the tensors of its name. They were made by
// `conversion`, which must still be that name's.
bool change_append(Change *change, Bundle *rows, const Conversion *conversion, Error *error);

// Builds the model against the stored tensors and those that the change puts, and returns it; or
// NULL. It lasts as long as the change, and may be warmed before the commit.
Model *change_put_model(Change *change, const char *name, const ModelSource *source,
                        const Uploaded *uploaded, Error *error);

bool change_remove(Change *change, NameSpace space, const char *name, Error *error);

// Returns once the change is on disk and served. If it fails, nothing has changed.
bool change_commit(Change *change, Error *error);

// May take long, as it frees what was replaced. The change may then be used again.
void change_clear(Change *change);
