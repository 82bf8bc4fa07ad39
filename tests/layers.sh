#!/bin/sh
# Checks that the given C and CUDA sources open with a comment, and that includes run one way.
set -eu

awk '
function complain(problem) {
    printf "%s:%d: %s\n", FILENAME, FNR, problem
    failed = 1
}

# In the product, only the folders that match `users` may have a line that matches `use`.
function confine(use, users, problem) {
    if (FILENAME ~ "^(compute|proto|server)/" && $0 ~ use && FILENAME !~ "^(" users ")/")
        complain(problem)
}

FNR == 1 && !/^\/\/ [^ ]/ { complain("open with a // comment that says the job of this file") }

/^ *# *(include|pragma)|_Pragma/ {
    confine("\"server/", "server", "only server/ may include server/")
    confine("\"proto/", "server|proto", "compute/ may not include proto/")
    confine("\"compute/cpu/", "compute/cpu", "the CPU back end is private to compute/cpu/")
    confine("\"compute/gpu/", "compute/(gpu|cuda|opencl)", "the host side of a GPU is private to it")
    confine("\"compute/cuda/|<cuda", "compute/cuda", "CUDA is private to compute/cuda/")
    confine("\"compute/opencl/|<CL/", "compute/opencl", "OpenCL is private to compute/opencl/")
    confine("<jansson", "proto", "jansson stays in proto/")
    confine("<microhttpd|<nghttp2|<uv[./]", "server", "libmicrohttpd, nghttp2 and libuv stay in server/")
    confine("<omp\\.h|[ \"]omp ", "compute/cpu", "OpenMP stays in compute/cpu/")
    if (FILENAME ~ "^(compute|proto|server)/" && /include *"/ && !/"(compute|proto|server)\/[^.]*\.[a-z]*"/)
        complain("include only from compute/, proto/ and server/, by the path from the root")
}

END { exit failed }
' "$@" >&2
