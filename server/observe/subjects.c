// One table says which families there are, and both kinds of subject go by it.
#include "server/observe/subjects.h"

#include <stdio.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"

enum { REVISION_TEXT_SIZE = 24, STATUS_OK = 200, STATUS_CLIENT_LEFT = 499 };

struct Subject {
    char name[SUBJECT_NAME_SIZE], revision[REVISION_TEXT_SIZE];
    bool reads_text;
    double bytes, requests, client_errors, server_errors, rows, tokens, cut_texts, compute_seconds;
    Histogram duration, queue_duration, batch_rows;
};

static const char *const KIND_NAMES[SUBJECT_KIND_COUNT] = {"model", "collection"};

// Where the name is, or belongs.
static Subject *find_place(const Subjects *subjects, SubjectKind kind, const char *name,
                           bool *found) {
    Subject *all = subjects->kinds[kind].subjects;
    size_t low = 0, high = subjects->kinds[kind].count;
    *found = false;
    while (low < high && !*found) {
        size_t middle = (low + high) / 2;
        int order = strcmp(name, all[middle].name);
        *found = order == 0;
        if (order >= 0)
            low = middle + !*found;
        else
            high = middle;
    }
    return all ? all + low : NULL;
}

static size_t bytes_from(const Subjects *subjects, SubjectKind kind, const Subject *place) {
    return (size_t)(subjects->kinds[kind].subjects + subjects->kinds[kind].count - place) *
           sizeof *place;
}

static bool make_room(Subjects *subjects, SubjectKind kind) {
    size_t count = subjects->kinds[kind].count;
    if (count < subjects->kinds[kind].capacity)
        return true;
    Subject *grown = reallocarray(subjects->kinds[kind].subjects, 2 * count + 1, sizeof *grown);
    if (grown) {
        subjects->kinds[kind].subjects = grown;
        subjects->kinds[kind].capacity = 2 * count + 1;
    }
    return grown;
}

void subjects_describe(Subjects *subjects, SubjectKind kind, const char *name,
                       Description description) {
    pthread_mutex_lock(&subjects->mutex);
    bool found, has_room = make_room(subjects, kind);
    Subject *subject = find_place(subjects, kind, name, &found);
    if (!found && has_room) {
        memmove(subject + 1, subject, bytes_from(subjects, kind, subject));
        subjects->kinds[kind].count++;
        *subject = (Subject){0};
        snprintf(subject->name, sizeof subject->name, "%s", name);
    }
    if (found || has_room) {
        snprintf(subject->revision, sizeof subject->revision, "%s",
                 description.revision ? description.revision : "");
        subject->bytes = (double)description.bytes;
        subject->reads_text = description.reads_text;
    }
    pthread_mutex_unlock(&subjects->mutex);
}

void subjects_forget(Subjects *subjects, SubjectKind kind, const char *name) {
    pthread_mutex_lock(&subjects->mutex);
    bool found;
    Subject *subject = find_place(subjects, kind, name, &found);
    if (found) {
        memmove(subject, subject + 1, bytes_from(subjects, kind, subject + 1));
        subjects->kinds[kind].count--;
    }
    pthread_mutex_unlock(&subjects->mutex);
}

static void add(Subject *subject, const Usage *usage, unsigned status, double seconds) {
    subject->requests++;
    subject->client_errors += status != STATUS_OK && status < STATUS_CLIENT_LEFT;
    subject->server_errors += status > STATUS_CLIENT_LEFT;
    histogram_add(&subject->duration, BOUNDS_OF_SECONDS, seconds);
    subject->compute_seconds += as_seconds(usage->compute_ns);
    if (usage->queue_ns || usage->compute_ns)
        histogram_add(&subject->queue_duration, BOUNDS_OF_SECONDS, as_seconds(usage->queue_ns));
    if (status != STATUS_OK)
        return;
    subject->rows += (double)usage->rows;
    subject->tokens += (double)usage->tokens;
    subject->cut_texts += (double)usage->cut_texts;
}

// NULL if the request used none of this kind that is known.
static Subject *find_used(const Subjects *subjects, SubjectKind kind, const Usage *usage) {
    bool found;
    Subject *subject = find_place(subjects, kind, usage->names[kind], &found);
    return found ? subject : NULL;
}

void subjects_count(Subjects *subjects, const Usage *usage, unsigned status, double seconds) {
    pthread_mutex_lock(&subjects->mutex);
    for (SubjectKind kind = 0; kind < SUBJECT_KIND_COUNT; kind++) {
        Subject *subject = find_used(subjects, kind, usage);
        if (subject)
            add(subject, usage, status, seconds);
    }
    pthread_mutex_unlock(&subjects->mutex);
}

void subjects_count_batch(Subjects *subjects, const Usage *usage, SubjectKind kind, size_t rows) {
    pthread_mutex_lock(&subjects->mutex);
    Subject *subject = find_used(subjects, kind, usage);
    if (subject)
        histogram_add(&subject->batch_rows, BOUNDS_OF_ROWS, (double)rows);
    pthread_mutex_unlock(&subjects->mutex);
}

typedef struct {
    const char *name, *type, *help;
    size_t offset;
    const double *bounds; // of a histogram
    bool is_for_texts;    // only models that read text have it
} Family;

#define AT(member) .offset = offsetof(Subject, member)
static const Family FAMILIES[] = {
    {"requests_total", "counter", "Requests that used it.", AT(requests)},
    {"client_errors_total", "counter", "Those of them that got a status of 4xx.",
     AT(client_errors)},
    {"server_errors_total", "counter", "Those of them that got a status of 5xx.",
     AT(server_errors)},
    {"request_duration_seconds", "histogram",
     "Time from a request's headers until its reply is ready.", AT(duration), BOUNDS_OF_SECONDS},
    {"queue_duration_seconds", "histogram", "Time that a request waited for the engine.",
     AT(queue_duration), BOUNDS_OF_SECONDS},
    {"compute_seconds_total", "counter", "The engine's time for the batch of each request.",
     AT(compute_seconds)},
    {"batch_rows", "histogram", "Rows of each stack of jobs.", AT(batch_rows), BOUNDS_OF_ROWS},
    {"rows_total", "counter", "Rows, texts, queries or points of the requests that succeeded.",
     AT(rows)},
    {"tokens_total", "counter", "Tokens of those texts, after cutting.", AT(tokens),
     .is_for_texts = true},
    {"truncated_total", "counter", "Those texts that were cut to the model's limit.", AT(cut_texts),
     .is_for_texts = true},
    {"memory_bytes", "gauge", "Size of its weights or vectors.", AT(bytes)},
};

typedef struct {
    char text[2 * SUBJECT_NAME_SIZE + 16];
} Label;

static Label label_of(SubjectKind kind, const Subject *subject) {
    Label label;
    char *end = stpcpy(stpcpy(label.text, KIND_NAMES[kind]), "=\"");
    for (const char *letter = subject->name; *letter; letter++) {
        if (strchr("\\\"\n", *letter))
            *end++ = '\\';
        *end++ = (char)(*letter == '\n' ? 'n' : *letter);
    }
    stpcpy(end, "\"");
    return label;
}

// A histogram is some twenty lines, which an unused subject is spared.
static void write_family(Buffer *out, const Family *family, SubjectKind kind, const Subject *all,
                         size_t count) {
    char name[64];
    snprintf(name, sizeof name, "gemmd_%s_%s", KIND_NAMES[kind], family->name);
    family_write(out, name, family->type, family->help);
    for (size_t i = 0; i < count; i++) {
        const void *value = (const char *)&all[i] + family->offset;
        if (family->bounds && all[i].requests > 0)
            histogram_write(out, name, label_of(kind, &all[i]).text, value, family->bounds);
        else if (!family->bounds && (all[i].reads_text || !family->is_for_texts))
            buffer_printf(out, "%s{%s} %.15g\n", name, label_of(kind, &all[i]).text,
                          *(const double *)value);
    }
}

static void write_kind(Buffer *out, SubjectKind kind, const Subject *all, size_t count) {
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (kind == SUBJECT_MODEL || !FAMILIES[i].is_for_texts)
            write_family(out, &FAMILIES[i], kind, all, count);
    char name[64];
    snprintf(name, sizeof name, "gemmd_%s_info", KIND_NAMES[kind]);
    family_write(out, name, "gauge", "Always 1; the label tells its revision.");
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s{%s,revision=\"%s\"} 1\n", name, label_of(kind, &all[i]).text,
                      all[i].revision);
}

// It writes from a copy, so that the other loops need not wait.
void subjects_write(Subjects *subjects, Buffer *out) {
    for (SubjectKind kind = 0; kind < SUBJECT_KIND_COUNT; kind++) {
        Buffer copy = {.is_report = true};
        pthread_mutex_lock(&subjects->mutex);
        buffer_append(&copy, subjects->kinds[kind].subjects,
                      subjects->kinds[kind].count * sizeof(Subject));
        pthread_mutex_unlock(&subjects->mutex);
        out->failed |= copy.failed;
        write_kind(out, kind, (const Subject *)copy.bytes, copy.size / sizeof(Subject));
        buffer_clear(&copy);
    }
}

void subjects_clear(Subjects *subjects) {
    for (SubjectKind kind = 0; kind < SUBJECT_KIND_COUNT; kind++)
        free(subjects->kinds[kind].subjects);
    *subjects = (Subjects){0};
}
