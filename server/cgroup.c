// Finds the process's cgroup, of version 1 or 2, and reads limits from it and its ancestors.
#include "server/cgroup.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A controller is named in version 1. Version 2 has a single hierarchy, which goes by "".
typedef struct {
    const char *controller;
    double (*read_limit)(const char *directory);
} Hierarchy;

static FILE *open_under(const char *directory, const char *name) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", directory, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

// The file's number at `index`; 0 where there is none, as for "max".
static double read_number(const char *directory, const char *name, int index) {
    char text[64], *cursor = text;
    double value = 0;
    FILE *file = open_under(directory, name);
    if (!file)
        return 0;
    if (fgets(text, sizeof text, file))
        for (int i = 0; i <= index; i++)
            value = strtod(cursor, &cursor);
    fclose(file);
    return value;
}

static double share(double quota, double period) {
    return quota > 0 && period > 0 ? quota / period : INFINITY;
}

static double read_cpu_v1(const char *directory) {
    return share(read_number(directory, "cpu.cfs_quota_us", 0),
                 read_number(directory, "cpu.cfs_period_us", 0));
}

static double read_cpu_v2(const char *directory) {
    return share(read_number(directory, "cpu.max", 0), read_number(directory, "cpu.max", 1));
}

static double read_bytes(const char *directory, const char *name) {
    double bytes = read_number(directory, name, 0);
    return bytes > 0 ? bytes : INFINITY;
}

// The limit of an ancestor that the container cannot see, as a task's on ECS, shows only here.
static double read_inherited_memory(const char *directory) {
    static const char KEY[] = "hierarchical_memory_limit ";
    FILE *file = open_under(directory, "memory.stat");
    if (!file)
        return INFINITY;
    double bytes = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, KEY, strlen(KEY)) == 0)
            bytes = strtod(line + strlen(KEY), NULL);
    fclose(file);
    return bytes > 0 ? bytes : INFINITY;
}

static double read_memory_v1(const char *directory) {
    return fmin(read_bytes(directory, "memory.limit_in_bytes"), read_inherited_memory(directory));
}

// Above memory.high nothing is killed, but the process all but stands still.
static double read_memory_v2(const char *directory) {
    return fmin(read_bytes(directory, "memory.max"), read_bytes(directory, "memory.high"));
}

// Cuts up the comma-separated `list`.
static bool list_has(char *list, const char *word) {
    while (list)
        if (strcmp(strsep(&list, ","), word) == 0)
            return true;
    return false;
}

// Lines read "ID:CONTROLLERS:PATH".
static bool find_group(const char *root, const char *controller, char group[PATH_MAX]) {
    FILE *file = open_under(root, "proc/self/cgroup");
    if (!file)
        return false;
    bool found = false;
    char line[PATH_MAX];
    while (!found && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        found = rest && list_has(controllers, controller);
        if (found)
            snprintf(group, PATH_MAX, "%s", strsep(&rest, "\n"));
    }
    fclose(file);
    return found;
}

// The kernel writes a space, a tab, a line break or a backslash in a mount's path as in "\040".
static char *unescape(char *path) {
    if (!path)
        return NULL;
    char *to = path;
    for (const char *from = path; *from; to++) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to =
            (char)(escaped ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : *from);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return path;
}

// Lines read "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE SUPER_OPTIONS".
static bool read_mount(char *line, const char *controller, char **subtree, char **point) {
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (*controller ? strcmp(type, "cgroup") != 0 || !list_has(strsep(&tail, "\n"), controller)
                    : strcmp(type, "cgroup2") != 0)
        return false;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    *subtree = unescape(strsep(&line, " "));
    *point = unescape(strsep(&line, " "));
    return *subtree && *point;
}

// A container may see only a subtree of the hierarchy, while `group` is a path in the whole.
static double tightest_in_mount(const char *root, const Hierarchy *hierarchy, const char *group,
                                const char *subtree, const char *point) {
    size_t hidden = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    if (strncmp(group, subtree, hidden) != 0 || (group[hidden] && group[hidden] != '/'))
        return INFINITY;
    char directory[PATH_MAX];
    if (snprintf(directory, sizeof directory, "%s%s%s", root, point, group + hidden) >= PATH_MAX)
        return INFINITY;
    double limit = hierarchy->read_limit(directory);
    char *below = directory + strlen(root) + strlen(point);
    for (char *slash = strrchr(below, '/'); slash; slash = strrchr(below, '/')) {
        *slash = '\0';
        limit = fmin(limit, hierarchy->read_limit(directory));
    }
    return limit;
}

static double tightest_limit(const char *root, Hierarchy hierarchy) {
    char group[PATH_MAX], line[PATH_MAX], *subtree, *point;
    double limit = INFINITY;
    FILE *mounts = find_group(root, hierarchy.controller, group)
                       ? open_under(root, "proc/self/mountinfo")
                       : NULL;
    if (!mounts)
        return limit;
    while (fgets(line, sizeof line, mounts))
        if (read_mount(line, hierarchy.controller, &subtree, &point))
            limit = fmin(limit, tightest_in_mount(root, &hierarchy, group, subtree, point));
    fclose(mounts);
    return limit;
}

double cgroup_cpu_quota(const char *root) {
    return fmin(tightest_limit(root, (Hierarchy){"cpu", read_cpu_v1}),
                tightest_limit(root, (Hierarchy){"", read_cpu_v2}));
}

size_t usable_memory(const char *root) {
    double machine = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (size_t)fmin(machine, fmin(tightest_limit(root, (Hierarchy){"memory", read_memory_v1}),
                                      tightest_limit(root, (Hierarchy){"", read_memory_v2})));
}

size_t usable_cpus(const char *root) {
    cpu_set_t set;
    long cpus = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                            : sysconf(_SC_NPROCESSORS_ONLN);
    return (size_t)fmax(1, fmin((double)cpus, cgroup_cpu_quota(root)));
}
