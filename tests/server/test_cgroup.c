// CPU quotas and memory limits, read from made-up /proc and /sys trees.
#include "tests/support/suite.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "compute/base/checked.h"
#include "server/cgroup.h"
#include "tests/support/directory.h"

#define V2_MOUNT "30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS(subtree)                                                                         \
    "31 20 0:27 " subtree " /set rw - cgroup cgroup rw,cpuset\n"                                   \
    "32 20 0:28 " subtree " /cg rw - cgroup cgroup rw,cpu,cpuacct\n"

static const struct {
    const char *groups, *mounts;
    const char *files[4][2];
    double quota;
} SYSTEMS[] = {
    {"", "", {{NULL}}, INFINITY},
    {"0::/\n", V2_MOUNT, {{"cg/cpu.max", "max 100000\n"}}, INFINITY},
    {"0::/\n", V2_MOUNT, {{"cg/cpu.max", "50000 100000\n"}}, 0.5},
    {"0::/a/b/c\n",
     V2_MOUNT,
     {{"cg/a/cpu.max", "150000 100000\n"},
      {"cg/a/b/cpu.max", "max 100000\n"},
      {"cg/a/b/c/cpu.max", "400000 100000\n"}},
     1.5},
    {"3:cpuset:/x\n2:cpu,cpuacct:/a\n0::/\n",
     V1_MOUNTS("/"),
     {{"cg/cpu.cfs_quota_us", "-1\n"},
      {"cg/cpu.cfs_period_us", "100000\n"},
      {"cg/a/cpu.cfs_quota_us", "30000\n"},
      {"cg/a/cpu.cfs_period_us", "10000\n"}},
     3},
    {"2:cpu,cpuacct:/docker/1f\n",
     V1_MOUNTS("/docker/1f"),
     {{"cg/cpu.cfs_quota_us", "100000\n"}, {"cg/cpu.cfs_period_us", "100000\n"}},
     1},
    {"2:cpu,cpuacct:/docker/1f0\n",
     V1_MOUNTS("/docker/1f"),
     {{"cg/cpu.cfs_quota_us", "100000\n"}, {"cg/cpu.cfs_period_us", "100000\n"}},
     INFINITY},
};

static void write_file(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + strlen(root), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    fclose(file);
}

START_TEST(the_tightest_quota_counts) {
    const char *root = make_directory();
    size_t affinity = usable_cpus(root);
    write_file(root, "proc/self/cgroup", SYSTEMS[_i].groups);
    write_file(root, "proc/self/mountinfo", SYSTEMS[_i].mounts);
    for (size_t i = 0; i < COUNT_OF(SYSTEMS[_i].files) && SYSTEMS[_i].files[i][0]; i++)
        write_file(root, SYSTEMS[_i].files[i][0], SYSTEMS[_i].files[i][1]);
    double quota = cgroup_cpu_quota(root);
    size_t cpus = usable_cpus(root);
    remove_directory(root);

    ck_assert_double_eq(quota, SYSTEMS[_i].quota);
    ck_assert_uint_eq(cpus, isinf(quota) ? affinity : size_clamp((size_t)quota, 1, affinity));
}
END_TEST

static const struct {
    const char *groups, *mounts;
    const char *files[2][2];
    size_t limit; // 0: the machine's memory
} MEMORIES[] = {
    {"0::/a\n", V2_MOUNT, {{"cg/a/memory.max", "max\n"}, {"cg/a/memory.high", "max\n"}}, 0},
    {"0::/a/b\n", V2_MOUNT, {{"cg/a/memory.max", "4096\n"}, {"cg/a/b/memory.max", "8192\n"}}, 4096},
    {"0::/\n", V2_MOUNT, {{"cg/memory.max", "8192\n"}, {"cg/memory.high", "4096\n"}}, 4096},
    {"4:memory:/a\n",
     "33 20 0:29 / /cg rw - cgroup cgroup rw,memory\n",
     {{"cg/memory.limit_in_bytes", "9223372036854771712\n"},
      {"cg/a/memory.limit_in_bytes", "8192\n"}},
     8192},
    {"4:memory:/ecs/task/1f\n",
     "33 20 0:29 /ecs/task/1f /cg rw - cgroup cgroup rw,memory\n",
     {{"cg/memory.limit_in_bytes", "9223372036854771712\n"},
      {"cg/memory.stat", "rss 1\nhierarchical_memory_limit 4096\nhierarchical_memsw_limit 8192\n"}},
     4096},
    {"0::/a\\x2db.scope/c\n",
     "30 20 0:26 /a\\134x2db.scope /c\\040g rw - cgroup2 cgroup2 rw\n",
     {{"c g/memory.max", "max\n"}, {"c g/c/memory.max", "4096\n"}},
     4096},
};

START_TEST(the_tightest_memory_limit_counts) {
    const char *root = make_directory();
    size_t machine = usable_memory(root);
    write_file(root, "proc/self/cgroup", MEMORIES[_i].groups);
    write_file(root, "proc/self/mountinfo", MEMORIES[_i].mounts);
    for (size_t i = 0; i < COUNT_OF(MEMORIES[_i].files); i++)
        write_file(root, MEMORIES[_i].files[i][0], MEMORIES[_i].files[i][1]);
    size_t bytes = usable_memory(root);
    remove_directory(root);

    ck_assert_uint_gt(machine, 1 << 20);
    ck_assert_uint_eq(bytes, MEMORIES[_i].limit ? MEMORIES[_i].limit : machine);
}
END_TEST

SUITE(cgroup) {
    tcase_add_loop_test(tests, the_tightest_memory_limit_counts, 0, COUNT_OF(MEMORIES));
    tcase_add_loop_test(tests, the_tightest_quota_counts, 0, COUNT_OF(SYSTEMS));
}
