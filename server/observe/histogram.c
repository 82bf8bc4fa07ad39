// Writes buckets as Prometheus wants them: each counts all that are no larger.
#include "server/observe/histogram.h"

#include <inttypes.h>

const double BOUNDS_OF_SECONDS[MAX_BUCKETS + 1] = {
    25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025,
    0.05,  0.1,   0.25,   0.5,    1,      2.5,  5,      10,   30,   60};
const double BOUNDS_OF_ROWS[MAX_BUCKETS + 1] = {1,   2,   4,   8,    16,   32,  64,
                                                128, 256, 512, 1024, 2048, 4096};

void family_write(Buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void histogram_write(Buffer *out, const char *name, const char *label, const Histogram *histogram,
                     const double *bounds) {
    const char *comma = *label ? "," : "", *open = *label ? "{" : "", *close = *label ? "}" : "";
    uint64_t total = 0;
    size_t bucket = 0;
    for (; bounds[bucket] > 0; bucket++) {
        total += histogram->counts[bucket];
        buffer_printf(out, "%s_bucket{%s%sle=\"%g\"} %" PRIu64 "\n", name, label, comma,
                      bounds[bucket], total);
    }
    total += histogram->counts[bucket];
    buffer_printf(out, "%s_bucket{%s%sle=\"+Inf\"} %" PRIu64 "\n", name, label, comma, total);
    buffer_printf(out, "%s_sum%s%s%s %.15g\n", name, open, label, close, histogram->sum);
    buffer_printf(out, "%s_count%s%s%s %" PRIu64 "\n", name, open, label, close, total);
}
