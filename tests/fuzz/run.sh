#!/bin/sh
# Usage: run.sh PROGRAM CORPUS LIBFUZZER_FLAG...
# Runs one fuzz target from its seeds, a line of a text file each, and prints a line about the run.
# What it learns is added to the directory CORPUS, and an input that fails is left beside that.
set -eu
program=$1 corpus=$2
shift 2
here=$(dirname "$0")
target=${program##*/fuzz-}

case $target in
base64 | grpc | npy | onnx | safetensors | tokeniser) dictionary=$target ;;
*) dictionary=json ;;
esac

mkdir -p "$corpus"
count=0
while IFS= read -r seed; do
    count=$((count + 1))
    case $target in
    grpc) printf '%b' "$seed" ;; # its bytes are spelled in octal
    *) printf '%s' "$seed" ;;
    esac >"$corpus/seed-$count"
done <"$here/seeds/$target.txt"

# The longest input is more than base64 stages at a time.
if ! "$program" -dict="$here/dictionaries/$dictionary.dict" -artifact_prefix="$corpus-" \
    -max_len=6000 -timeout=60 -malloc_limit_mb=64 "$@" "$corpus" >"$corpus.log" 2>&1; then
    grep -v '^#[0-9]' "$corpus.log" | tail -n 60
    echo "$target failed; to see it again, give $program the file named above"
    exit 1
fi
awk -v target="$target" '
    / counters\): / { sub(/.*\(/, ""); edges = $1 }
    $2 == "DONE" { covered = $4; features = $6 }
    $1 == "Done" {
        printf "%-12s %10d executions in %3d s, %4d of %d edges, %5d features, no fault\n",
            target, $2, $5, covered, edges, features
    }' "$corpus.log"
