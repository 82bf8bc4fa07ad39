// The traffic of each model and collection. Start from a zeroed Subjects.
//
// Only a name that its owner has described is counted, so no request can make a label.
#pragma once

#include <pthread.h>

#include "server/observe/histogram.h"

typedef enum { SUBJECT_MODEL, SUBJECT_COLLECTION, SUBJECT_KIND_COUNT } SubjectKind;

enum { SUBJECT_NAME_SIZE = 256 };

// What one request used. Its handler fills in what it knows.
typedef struct {
    size_t rows;              // or texts, queries or points
    size_t tokens, cut_texts; // the texts that were cut to the model's limit
    uint64_t queue_ns, compute_ns;
    char names[SUBJECT_KIND_COUNT][SUBJECT_NAME_SIZE]; // empty where it used none
} Usage;

static inline void usage_reset(Usage *usage) {
    memset(usage, 0, offsetof(Usage, names));
    *usage->names[SUBJECT_MODEL] = *usage->names[SUBJECT_COLLECTION] = '\0';
}

static inline bool usage_has_subject(const Usage *usage) {
    return *usage->names[SUBJECT_MODEL] || *usage->names[SUBJECT_COLLECTION];
}

static inline void usage_name(Usage *usage, SubjectKind kind, const char *name) {
    *(char *)mempcpy(usage->names[kind], name, strnlen(name, SUBJECT_NAME_SIZE - 1)) = '\0';
}

typedef struct {
    const char *revision; // NULL if it has none
    size_t bytes;         // of its weights or vectors
    bool reads_text;
} Description;

typedef struct Subject Subject;

typedef struct {
    pthread_mutex_t mutex;
    struct {
        Subject *subjects; // in order of name
        size_t count, capacity;
    } kinds[SUBJECT_KIND_COUNT];
} Subjects;

// All of these may be called on any thread.

// Starts the name's series at 0, or updates them. Without memory, the name goes uncounted.
void subjects_describe(Subjects *subjects, SubjectKind kind, const char *name,
                       Description description);

// Ends its series.
void subjects_forget(Subjects *subjects, SubjectKind kind, const char *name);

// `status` is HTTP's.
void subjects_count(Subjects *subjects, const Usage *usage, unsigned status, double seconds);

void subjects_count_batch(Subjects *subjects, const Usage *usage, SubjectKind kind, size_t rows);

void subjects_write(Subjects *subjects, Buffer *out);

void subjects_clear(Subjects *subjects);
