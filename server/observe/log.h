// The log: one line per event, as text or JSON. Any thread.
#pragma once

#include <stdio.h>

typedef enum { LOG_TEXT, LOG_JSON } LogFormat;
typedef enum { LOG_INFO, LOG_WARNING, LOG_ERROR } LogLevel;

typedef struct {
    FILE *stream;
    LogFormat format;
} Log;

// The value is `text`, which may be anything a client sent, or `number` where that is NULL.
typedef struct {
    const char *key;
    const char *text;
    double number;
} LogField;

// The fields end at one without a key.
void log_write(const Log *log, LogLevel level, const char *event, const LogField *fields);

// LOG(log, LOG_INFO, "stored", {"name", .text = name}, {"bytes", .number = 16});
#define LOG(log, level, event, ...) log_write(log, level, event, (LogField[]){__VA_ARGS__, {0}})
