// Formats log lines so that no value can break a line or pass for another field.
#include "server/log.h"

#include <time.h>

#include "proto/buffer.h"
#include "server/clock.h"

static const char *const LEVEL_NAMES[] = {"info", "warning", "error"};

static void append_time(Buffer *line) {
    struct timespec now;
    struct tm parts;
    char text[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    buffer_printf(line, "%s.%03dZ", text, (int)((uint64_t)now.tv_nsec / NS_PER_MS));
}

static bool needs_quotes(const char *text) {
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        if (*byte <= ' ' || *byte > '~' || *byte == '"' || *byte == '=' || *byte == '\\')
            return true;
    return !*text;
}

static void append_field(Buffer *line, const LogField *field, bool json) {
    buffer_printf(line, json ? ",\"%s\":" : " %s=", field->key);
    if (!field->text)
        buffer_printf(line, "%.15g", field->number);
    else if (json || needs_quotes(field->text))
        buffer_append_json_string(line, field->text);
    else
        buffer_append_text(line, field->text);
}

void log_write(const Log *log, LogLevel level, const char *event, const LogField *fields) {
    bool json = log->format == LOG_JSON;
    Buffer line = {0};
    if (json)
        buffer_append_text(&line, "{\"time\":\"");
    append_time(&line);
    buffer_printf(&line, json ? "\",\"level\":\"%s\",\"event\":\"%s\"" : " %s %s",
                  LEVEL_NAMES[level], event);
    for (const LogField *field = fields; field->key; field++)
        append_field(&line, field, json);
    buffer_append_text(&line, json ? "}\n" : "\n");
    // One write, so that the lines of several threads never mix.
    if (!line.failed)
        fwrite(line.bytes, 1, line.size, log->stream);
    buffer_clear(&line);
}
