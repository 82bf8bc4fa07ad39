// POST of rows, for one tensor or for several in one change.
#include "server/routes/changes.h"
#include "server/routes/listing.h"
#include "server/routes/routes.h"
#include "server/routes/tensors_arrival.h"

// What the reply takes for one tensor, beside its name.
enum { SUMMARY_BYTES = 384, LONGEST_ESCAPE = 6 };

// Finding the tensors that the rows are for

typedef struct {
    const Bundle *bundle;
    const BundleMember *member;
} Destination;

static bool has_key(const Bundle *file, const char *key) {
    for (size_t i = 0; i < file->count; i++)
        if (strcmp(bundle_key(file, &file->members[i]), key) == 0)
            return true;
    return false;
}

// The keys of the body are those of the file that the path names. If the path names one tensor, and
// that is among several keys, all are whole names.
static bool find_destination(const Arrival *arrival, size_t index, Destination *found,
                             Error *error) {
    const Bundle *rows = arrival->bundle;
    const char *name = arrival->exchange->name, *key = bundle_key(rows, &rows->members[index]);
    Buffer whole = {0};
    if (!snapshot_find_member(arrival->snapshot, name)) {
        if (!key)
            return fail(
                error, ERROR_NOT_FOUND, "name",
                "\"%1$.140s\" is a file of tensors; POST the rows to one of them, as in "
                "/v1/tensors/%1$.140s/KEY/rows, or send a .safetensors file with their keys",
                name);
        buffer_printf(&whole, "%s/%s%c", name, key, '\0');
        name = whole.bytes;
    } else if (rows->count > 1) {
        if (index == 0 && !has_key(rows, name))
            return fail(error, ERROR_INVALID_DATA, NULL,
                        "this file holds %zu tensors; send the rows as one, or give each the name "
                        "of the stored tensor that it is for, \"%.140s\" among them",
                        rows->count, name);
        name = key;
    }
    found->member = whole.failed ? NULL : snapshot_require_member(arrival->snapshot, name, error);
    if (found->member)
        found->bundle = snapshot_find(arrival->snapshot, TENSOR_NAMES, name)->bundle;
    else if (whole.failed)
        error_set_out_of_memory(error);
    buffer_clear(&whole);
    return found->member;
}

// Planning

static void replace(Tensor **tensor, Tensor *next) {
    tensor_release(*tensor);
    *tensor = next;
}

// Settles how the rows are converted, and gives one row that came without its axis that axis.
static bool fit_rows(Tensor **rows, Destination to, Conversion *conversion, Error *error) {
    const Tensor *target = to.member->tensor;
    if (!tensor_check_appendable(target, error))
        return false;
    if ((*rows)->as_fp64 && target->dtype == DTYPE_FP64)
        replace(rows, tensor_retain((*rows)->as_fp64));
    bool bare = (*rows)->as_fp64;
    if ((*rows)->shape.rank + 1 == target->shape.rank && !tensor_is_quantised(*rows)) {
        Shape shape = {target->shape.rank, {1}};
        memcpy(shape.dims + 1, (*rows)->shape.dims, (MAX_RANK - 1) * sizeof(size_t));
        // Bare numbers are nobody else's, and a view would lose their exact reading.
        if (bare)
            (*rows)->shape = (*rows)->as_fp64->shape = shape;
        Tensor *row = bare ? tensor_retain(*rows) : tensor_reshape(*rows, &shape, error);
        if (!row)
            return false;
        replace(rows, row);
    }
    const Conversion *stored = &to.bundle->conversion;
    const char *key = bundle_key(to.bundle, to.member);
    if (!key || (conversion_suits(stored, key, *rows, to.bundle->count) &&
                 conversion_could_give(stored, target)))
        *conversion = *stored;
    if (!conversion->dtype && (bare || conversion->normalize) && dtype_is_float(target->dtype) &&
        !tensor_is_quantised(target))
        conversion->dtype = target->dtype;
    return true;
}

static bool plan(Arrival *arrival, Error *error) {
    if (arrival->bundle->skipped.first.code)
        return fail(error, ERROR_INVALID_DATA, NULL, "%s", arrival->bundle->skipped.first.message);
    arrival->snapshot = store_snapshot(arrival->service->store);
    if (!snapshot_require(arrival->snapshot, TENSOR_NAMES, arrival->exchange->name, "name", error))
        return false;
    for (size_t i = 0; i < arrival->bundle->count; i++) {
        Destination to;
        if (!find_destination(arrival, i, &to, error) ||
            !fit_rows(&arrival->bundle->members[i].tensor, to, &arrival->conversions[i], error))
            return false;
    }
    return true;
}

// Storing

// The keys are sorted, so those of one stored file come in a run, and in its order.
static bool add_edits(Arrival *arrival, Destination *destinations, Error *error) {
    const Bundle *given = arrival->bundle;
    for (size_t i = 0, end = 0; i < given->count; i = end) {
        const Bundle *stored = destinations[i].bundle;
        while (end < given->count && destinations[end].bundle == stored)
            end++;
        Bundle *rows = bundle_create(stored->name, end - i, error);
        bool added = rows;
        for (size_t j = i; added && j < end; j++)
            added = bundle_add(rows, bundle_key(stored, destinations[j].member),
                               tensor_retain(given->members[j].tensor), error);
        if (!added)
            bundle_release(rows);
        if (!added || !change_append(&arrival->change, rows, &stored->conversion, error))
            return false;
        buffer_append(&arrival->grown, stored->name, strlen(stored->name) + 1);
    }
    return true;
}

static void write_growth(Buffer *out, const Change *change, const char *name) {
    listing_open_tensor(out, snapshot_find_member(change->after, name));
    buffer_printf(out, ",\"first_index\":%zu}",
                  snapshot_find_member(change->before, name)->tensor->shape.dims[0]);
}

static void write_reply(const Arrival *arrival, const Destination *destinations) {
    Exchange *exchange = arrival->exchange;
    const Change *change = &arrival->change;
    Buffer *out = &exchange->reply;
    const BundleMember *named = snapshot_find_member(change->after, exchange->name);
    Checksum revision = named
                            ? named->digest.revision
                            : snapshot_find(change->after, TENSOR_NAMES, exchange->name)->revision;
    changes_set_revision(exchange, revision);
    if (named && arrival->bundle->count == 1) {
        write_growth(out, change, exchange->name);
    } else {
        buffer_open_named(out, exchange->name);
        for (size_t i = 0; i < arrival->bundle->count; i++) {
            buffer_append_text(out, i == 0 ? ",\"tensors\":[" : ",");
            write_growth(out, change, destinations[i].member->name);
        }
        buffer_printf(out, "],\"revision\":\"%s\"}", hex_text(revision).text);
    }
    buffer_append_text(out, "\n");
}

static void store(Arrival *arrival, Error *error) {
    Buffer list = {0};
    size_t count = arrival->bundle->count, reply_bytes = (size_t)LONGEST_ESCAPE * NAME_SIZE;
    Destination *destinations = (Destination *)buffer_reserve(&list, count * sizeof(Destination));
    bool found = destinations || fail_out_of_memory(error);
    for (size_t i = 0; found && i < count; i++)
        if ((found = find_destination(arrival, i, &destinations[i], error)))
            reply_bytes += SUMMARY_BYTES + LONGEST_ESCAPE * strlen(destinations[i].member->name);
    // The reply's room comes first, as a client that got an error would send the rows again.
    if (found &&
        (buffer_reserve(&arrival->exchange->reply, reply_bytes) || fail_out_of_memory(error)) &&
        add_edits(arrival, destinations, error) && change_commit(&arrival->change, error))
        write_reply(arrival, destinations);
    else
        buffer_clear(&arrival->grown);
    buffer_clear(&list);
}

static bool begin(Exchange *exchange, size_t announced, Error *error) {
    static const ArrivalKind APPEND = {plan, store};
    Arrival *arrival = arrival_open(exchange, &APPEND, announced, error);
    if (!arrival || !exchange_check_query(exchange, NULL, error))
        return false;
    Snapshot *now = store_snapshot(arrival->service->store);
    const BundleMember *named = snapshot_find_member(now, exchange->name);
    bool is_possible = snapshot_require(now, TENSOR_NAMES, exchange->name, "name", error) &&
                       (!named || tensor_check_appendable(named->tensor, error));
    snapshot_release(now);
    return is_possible && changes_begin(exchange, TENSOR_NAMES, &arrival->change, error);
}

const Intake ROWS_INTAKE = {begin, upload_take};
