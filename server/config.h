// Settings, from flags and GEMMD_* variables. A flag beats its variable.
#pragma once

#include <stdio.h>

#include "compute/run/engine.h"
#include "server/observe/log.h"

typedef struct {
    char host[256]; // a name or an address, without brackets
    uint16_t port;  // 0: any free one
} Address;

// A part of an argument or a variable. It is not terminated.
typedef struct {
    const char *text;
    size_t length;
} Word;

enum { MAX_NAMED_MODELS = 256 };
typedef struct {
    Word words[MAX_NAMED_MODELS];
    size_t count;
} WordList;

typedef struct {
    Address listen;
    Address grpc_listen; // its host is empty if gRPC is not served
    size_t io_threads;   // 0: by the number of CPUs
    size_t threads;      // 0: as many as the process may use
    const char *isa;     // NULL: the best there is
    Device device;
    const char *opencl_device;
    const char *data_dir; // NULL: nothing is kept
    WordList models;      // each is [NAME=]SOURCE[?OPTIONS]
    const char *database; // NULL: collections go with the rest
    size_t batch_delay_us, max_batch_rows;
    size_t max_batch_tokens; // 0: by the device
    size_t max_body, max_result, max_queue;
    size_t max_memory;      // 0: most of what the process may use
    size_t max_connections; // 0: as many as memory allows
    size_t upload_timeout_ms, download_timeout_ms, idle_timeout_s;
    const char *api_key_file;       // NULL: no key is needed
    const char *tls_cert, *tls_key; // both or neither
    const char *allow_origin;       // a list with commas, or NULL
    bool read_only, ready_when_damaged;
    size_t reload_s; // 0: only at SIGHUP
    LogFormat log_format;
    bool access_log;
    size_t slow_request_ms; // 0: `access_log` alone decides
    bool health_check, verify, help, version;
} Config;

// Both lists end with NULL and must outlive the config. `arguments` omits the program's name.
bool config_read(Config *config, char *const *arguments, char *const *environment, Error *error);

// Logs each GEMMD_* variable that is no setting. Other programs may use them, so they are no error.
void config_warn_of_strays(char *const *environment, const Log *log);

// The variable that stands for a flag.
typedef struct {
    char text[64];
} VariableName;
VariableName config_variable(const char *flag);

void config_print_help(FILE *out);
