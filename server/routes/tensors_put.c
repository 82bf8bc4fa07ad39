// PUT of a tensor, or of a file of them.
#include "server/routes/changes.h"
#include "server/routes/listing.h"
#include "server/routes/routes.h"
#include "server/routes/tensors_arrival.h"

static bool plan(Arrival *arrival, Error *error) {
    (void)error;
    Bundle *bundle = arrival->bundle;
    const Conversion *requested = &arrival->requested;
    for (size_t i = 0; i < bundle->count; i++) {
        const BundleMember *member = &bundle->members[i];
        if (conversion_suits(requested, bundle_key(bundle, member), member->tensor, bundle->count))
            arrival->conversions[i] = *requested;
    }
    // A file that gemmd wrote goes on being converted as it was.
    if (!conversion_is_none(requested))
        bundle->conversion = *requested;
    return true;
}

static void log_stored(const Log *log, const Bundle *bundle) {
    const Tensor *first = bundle->members[0].tensor;
    ShapeText shape = shape_text(&first->shape);
    HexText hex = hex_text(bundle->revision);
    LogField name = {"name", .text = bundle->name}, revision = {"revision", .text = hex.text};
    if (bundle->has_keys)
        LOG(log, LOG_INFO, "stored", name, {"tensors", .number = (double)bundle->count}, revision);
    else
        LOG(log, LOG_INFO, "stored", name, {"dtype", .text = dtype_name(first->dtype)},
            {"shape", .text = shape.text}, revision);
}

static void store(Arrival *arrival, Error *error) {
    Exchange *exchange = arrival->exchange;
    Uploaded uploaded = {&arrival->upload.draft, &arrival->upload.mapping};
    Skipped skipped = skipped_take(&arrival->bundle->skipped);
    const Bundle *stored = change_put_tensors(&arrival->change, arrival->bundle, &uploaded, error);
    arrival->bundle = NULL;
    if (stored) {
        listing_write_bundle(&exchange->reply, stored);
        skipped_write(&skipped, &exchange->reply);
    }
    buffer_clear(&skipped.json);
    if (stored && (!exchange->reply.failed || fail_out_of_memory(error)) &&
        change_commit(&arrival->change, error)) {
        changes_set_revision(exchange, stored->revision);
        log_stored(arrival->service->log, stored);
    }
}

static bool begin(Exchange *exchange, size_t announced, Error *error) {
    static const ArrivalKind PUT = {plan, store};
    const char *values[CONVERSION_SETTING_COUNT];
    for (size_t i = 0; i < CONVERSION_SETTING_COUNT; i++)
        values[i] = exchange_parameter(exchange, CONVERSION_SETTINGS[i]);
    Arrival *arrival = arrival_open(exchange, &PUT, announced, error);
    return arrival && exchange_check_query_among(exchange, CONVERSION_SETTINGS, error) &&
           store_check_name(exchange->name, error) &&
           conversion_read(values, &arrival->requested, error) &&
           changes_begin(exchange, TENSOR_NAMES, &arrival->change, error);
}

const Intake TENSORS_INTAKE = {begin, upload_take};
