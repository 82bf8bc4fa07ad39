// Reads "VBODY@VBODY..." as requests to a collection, where the letter V is a QdrantVerb. Each goes
// to two collections, of which only one has indexes. They must answer alike, and in JSON.
#include "compute/base/memory.h"
#include "server/collections/inquiry.h"
#include "server/collections/replica.h"
#include "tests/fuzz/support.h"

static const char *const NAMES[] = {"indexed", "plain"};

static const char START[] =
    "i{\"vectors\":{\"size\":2,\"distance\":\"Euclid\",\"datatype\":\"float16\"}}"
    "@k{\"field_name\":\"a\",\"field_schema\":\"keyword\"}"
    "@l{\"batch\":{\"ids\":[1,2,3],\"vectors\":[[1,0],[0,1],[1,1]],"
    "\"payloads\":[{\"a\":1,\"b\":[{\"a\":\"x\"}]},{\"a\":[2.5,\"x\",null]},{\"a\":{\"b\":true}}]}"
    "}";

// In place of the engine, which has tests of its own.
static void search_plainly(const Search *search) {
    const VectorSet *set = search->set;
    for (size_t i = 0; i < search->probe_count; i++) {
        Probe *probe = &search->probes[i];
        for (uint32_t view = 0; view < set->view_count; view++) {
            FOR_EACH_ROW (row, probe->masks ? &probe->masks[view] : &set->views[view].live) {
                const void *vector = block_vector(set->views[view].block, &set->format, row);
                float score = (float)vector_nearness(&set->format, probe->query, vector);
                probe_offer(probe, set, (Hit){score, view, (uint32_t)row});
            }
        }
    }
}

static bool answer(Replica *replica, const char *name, const QdrantRequest *request, Buffer *out) {
    const RosterEntry *entry = roster_find(&replica->roster, name);
    Edition *before = entry ? edition_retain(entry->edition) : NULL;
    Inquiry inquiry = {request, .edition = before};
    Error error = {0};
    bool done = false;
    if (qdrant_writes(request->verb)) {
        done = accepted(replica_write(replica, name, request, &(uint64_t){0}, &error), &error);
        require(done || !before || roster_find(&replica->roster, name)->edition == before);
        replica_compact(replica, name);
    } else if (before && (!inquiry_has_job(&inquiry) ||
                          accepted(inquiry_prepare(&inquiry, &error), &error))) {
        search_plainly(&inquiry.search);
        done = accepted(inquiry_answer(&inquiry, out, FUZZ_MAX_RESULT, &error), &error);
        require(!done || walk_check(out->bytes, out->size, &(Json){0}, &error) ||
                strstr(error.message, "deep"));
    }
    inquiry_clear(&inquiry);
    return done;
}

static void serve(Replica *replica, const QdrantRequest *request) {
    Buffer answers[2] = {0};
    bool done = answer(replica, NAMES[0], request, &answers[0]);
    if (request->verb != QDRANT_INDEX)
        require(answer(replica, NAMES[1], request, &answers[1]) == done);
    // A hit tells the time of its write, and a description the indexes.
    if (done && request->verb > QDRANT_DESCRIBE && request->verb < QDRANT_CREATE) {
        require(answers[0].size == answers[1].size);
        require(request->verb >= QDRANT_QUERY || answers[0].size == 0 ||
                memcmp(answers[0].bytes, answers[1].bytes, answers[0].size) == 0);
    }
    buffer_clear(&answers[0]);
    buffer_clear(&answers[1]);
}

static void serve_each(Replica *replica, Source rest) {
    while (rest.size > 0) {
        Source whole = rest, one;
        split_input(&whole, &one, &rest);
        if (one.size == 0)
            continue;
        QdrantRequest request = {.verb = (uint8_t)(*one.bytes - 'a') % QDRANT_VERB_COUNT};
        Buffer copy = {0};
        buffer_append(&copy, one.bytes + 1, one.size - 1);
        Source body = take_source(&copy);
        Error error = {0};
        bool is_read =
            accepted(qdrant_request_read(body.bytes, body.size, &request, &error), &error);
        free_source(body);
        if (is_read)
            serve(replica, &request);
        qdrant_request_clear(&request);
    }
}

void fuzz_one(const Source *input) {
    static const atomic_bool NEVER_STOPS;
    Replica replica = {{.stop = &NEVER_STOPS}, {.mutex = PTHREAD_MUTEX_INITIALIZER}};
    serve_each(&replica, (Source){.bytes = START, .size = sizeof START - 1});
    require(roster_find(&replica.roster, NAMES[1])->edition->points == 3);
    serve_each(&replica, *input);
    roster_clear(&replica.roster);
}
