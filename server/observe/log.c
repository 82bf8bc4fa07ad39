// Formats log lines so that no value can break a line or pass for another field.
#include "server/observe/log.h"

#include <time.h>

#include "compute/base/clock.h"
#include "proto/buffer.h"
#include "proto/text/utf8.h"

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

// JSON lets these stand, but terminals obey them, or readers break or reorder the line at them.
static bool is_control(uint32_t character) {
    return (character >= 0x7F && character <= 0x9F) ||
           (character >= 0x2028 && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069);
}

static void append_quoted(Buffer *line, const char *text) {
    Buffer quoted = {0};
    buffer_append_json_string(&quoted, text);
    line->failed |= quoted.failed;
    for (size_t at = 0, length; !line->failed && at < quoted.size; at += length) {
        uint32_t character;
        length = utf8_read(quoted.bytes + at, quoted.size - at, &character);
        if (is_control(character))
            buffer_printf(line, "\\u%04x", character);
        else
            buffer_append(line, quoted.bytes + at, length);
    }
    buffer_clear(&quoted);
}

static void append_field(Buffer *line, const LogField *field, bool json) {
    buffer_printf(line, json ? ",\"%s\":" : " %s=", field->key);
    if (!field->text)
        buffer_printf(line, "%.15g", field->number);
    else if (json || needs_quotes(field->text))
        append_quoted(line, field->text);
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
