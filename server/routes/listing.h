// The answers that describe what is stored.
#pragma once

#include "server/store/snapshot.h"

// Microseconds for each name, for exchange_work.
static const double LISTING_COST = 0.5;

// Each of these two leaves its object open, for more members.
void listing_open_tensor(Buffer *out, const BundleMember *member);
void listing_open_model(Buffer *out, const Holding *model);

void listing_write_model(Buffer *out, const Holding *model); // a whole body

// A whole body: the lone tensor, or the file's name and its tensors.
void listing_write_bundle(Buffer *out, const Bundle *bundle);

// A whole body. It calls pace() as it goes.
void listing_write_all(Buffer *out, const Snapshot *snapshot, NameSpace space);
