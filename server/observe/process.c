// Reads the process's use of resources from /proc.
#include "server/observe/process.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

// Fields of /proc/self/stat, numbered as in proc(5).
enum { STATE = 3, UTIME = 14, STIME = 15, THREADS = 20, STARTTIME = 22, VSIZE = 23, RSS = 24 };

static bool read_stat(double fields[RSS + 1]) {
    char text[1024];
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return false;
    // The command's name may hold spaces, and ends at the last parenthesis.
    char *rest = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    strsep(&rest, " ");
    for (int field = STATE; field <= RSS; field++) {
        if (!rest)
            return false;
        fields[field] = strtod(strsep(&rest, " "), NULL);
    }
    return true;
}

static double read_boot_time(void) {
    char line[256];
    double seconds = 0;
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return 0;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "btime ", strlen("btime ")) == 0)
            seconds = strtod(line + strlen("btime "), NULL);
    fclose(file);
    return seconds;
}

static double count_open_files(void) {
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        return 0;
    double count = -1; // not the listing's own
    for (const struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

bool process_read_usage(ProcessUsage *usage) {
    double fields[RSS + 1];
    if (!read_stat(fields))
        return false;
    double ticks = (double)sysconf(_SC_CLK_TCK);
    *usage = (ProcessUsage){
        .cpu_seconds = (fields[UTIME] + fields[STIME]) / ticks,
        .start_time = read_boot_time() + fields[STARTTIME] / ticks,
        .resident_bytes = fields[RSS] * (double)sysconf(_SC_PAGESIZE),
        .virtual_bytes = fields[VSIZE],
        .threads = fields[THREADS],
        .open_files = count_open_files(),
        .max_files = (double)sysconf(_SC_OPEN_MAX),
    };
    return true;
}

size_t process_raise_file_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    return (size_t)sysconf(_SC_OPEN_MAX);
}
