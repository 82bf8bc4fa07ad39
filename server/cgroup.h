// How many CPUs and how much memory this process may use. Neither libgomp nor libuv looks at cgroup
// quotas.
#pragma once

#include <stddef.h>

// The tightest CPU quota on the process's cgroup or any above it, in CPUs; INFINITY without one.
// `root` is put before /proc and /sys paths: "" on a real system.
double cgroup_cpu_quota(const char *root);

// The smaller of CPU affinity and the quota, rounded down so as not to be throttled; at least 1.
size_t usable_cpus(const char *root);

// The smaller of the machine's memory and the tightest cgroup limit, in bytes.
size_t usable_memory(const char *root);
