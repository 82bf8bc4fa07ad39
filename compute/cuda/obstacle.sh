#!/bin/sh
# Usage: obstacle.sh NVCC
# Prints why this toolkit cannot build the CUDA back end, or nothing if it can.
set -eu
nvcc=$1
least=12.5 # for cudaGetDriverEntryPointByVersion

release=$($nvcc --version 2>/dev/null | sed -n 's/.*release \([0-9.]*\).*/\1/p')
if [ -z "$release" ]; then
    echo "$nvcc does not run"
    exit
fi
if ! printf '%s\n' $least "$release" | sort --version-sort --check=quiet; then
    echo "$nvcc is of CUDA $release, and $least or later is needed"
    exit
fi

# This finds a missing or too new g++, and a toolkit without its headers or its static runtime.
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
echo '#include <cudaTypedefs.h>' >"$scratch/probe.cu"
echo '!<arch>' >"$scratch/empty.a"
if ! { $nvcc -E "$scratch/probe.cu" -o "$scratch/out" &&
    $nvcc --no-device-link -shared "$scratch/empty.a" -o "$scratch/out"; } >"$scratch/log" 2>&1; then
    echo "$nvcc fails here: $(grep -i -m 1 'error\|fatal\|cannot' "$scratch/log" || cat "$scratch/log")"
fi
