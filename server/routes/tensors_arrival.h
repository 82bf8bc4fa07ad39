// The way of tensors into the store: read on a pool thread, convert on the engine, then commit.
#pragma once

#include "server/routes/payload.h"
#include "server/routes/tensors_intake.h"
#include "server/service.h"
#include "server/store/change.h"

typedef struct Arrival Arrival;

// What tells a PUT from an append. Both calls come off the loop.
typedef struct {
    bool (*plan)(Arrival *arrival, Error *error); // fills in `conversions`
    void (*store)(Arrival *arrival, Error *error);
} ArrivalKind;

struct Arrival {
    TensorUpload upload; // first: see tensors_intake.h
    const ArrivalKind *kind;
    Exchange *exchange;
    Service *service;
    Change change;
    Conversion requested; // by the query

    Bundle *bundle;          // as read, and in the end as converted
    Conversion *conversions; // one for each of its members
    Snapshot *snapshot;      // that `plan` went by, if it needs one
    Buffer grown;            // names that rows were appended to, each terminated

    // Private.
    PayloadHeaders headers;
    bool client_left;
    size_t next; // the member that is being converted
    Converter converter;
    Job job; // has an input while it waits for the engine, or has come back
    Ticket ticket;
    uv_work_t disposal;
};

// For an Intake's `begin`. The arrival becomes the exchange's state. NULL on failure.
Arrival *arrival_open(Exchange *exchange, const ArrivalKind *kind, size_t announced, Error *error);
