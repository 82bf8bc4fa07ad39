// Writes what a server tells about itself. Only the CPU's name is foreign, and needs escaping.
#include "proto/info.h"

void info_write(Buffer *out, const EngineInfo *engine, const Limit *limits, size_t limit_count) {
    buffer_printf(out, "{\"version\":\"%s\",\"threads\":%d,\"isa\":\"%s\",\"isas\":[",
                  GEMMD_VERSION, engine->threads, engine->isa);
    for (size_t i = 0; i < engine->isa_count; i++)
        buffer_printf(out, "%s\"%s\"", i ? "," : "", engine->isas[i]);
    buffer_append_text(out, "],\"devices\":[");
    for (size_t i = 0; i < engine->device_count; i++)
        buffer_printf(out, "%s\"%s\"", i ? "," : "", DEVICE_NAMES[engine->devices[i]]);
    buffer_append_text(out, "],\"cpu\":");
    buffer_append_json_string(out, engine->cpu);
    buffer_append_text(out, ",\"limits\":{");
    for (size_t i = 0; i < limit_count; i++)
        buffer_printf(out, "%s\"%s\":%zu", i ? "," : "", limits[i].name, limits[i].value);
    buffer_append_text(out, "}}\n");
}
