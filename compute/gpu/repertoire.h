// The sizes at which a plan has run before, and the recordings of its launches at those.
//
// A recording knows its addresses. So all of them use one block of memory, the theatre, which one
// job holds at a time.
#pragma once

#include "compute/run/job.h"

enum { THEATRE_BYTES = 128 << 20 };

typedef struct Performance {
    struct Performance *next;
    void *recording;    // NULL until its second run
    bool cannot_record; // that has been tried
    double microseconds;
    // What the job that was recorded said of its first product.
    char kernel[KERNEL_NAME_SIZE];
    size_t batch_rows;

    Precision precision;
    int64_t sizes[];
} Performance;

// Notes that the job has run, and so has left all of its weights on the GPU as it needs them.
void repertoire_note(const Job *job);

// NULL if none like it has. It holds while the theatre is held.
Performance *repertoire_find(const Job *job);

// NULL if another job has it, or the GPU has no room for it.
char *theatre_take(void);
void theatre_leave(void);
