// What the kernel knows of this process.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double cpu_seconds, start_time;
    double resident_bytes, virtual_bytes;
    double threads, open_files, max_files;
} ProcessUsage;

// False where /proc cannot be read.
bool process_read_usage(ProcessUsage *usage);

// Raises the limit on file descriptors as far as is allowed, and returns it.
size_t process_raise_file_limit(void);
