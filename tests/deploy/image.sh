#!/bin/sh
# Usage: image.sh IMAGE VERSION REVISION
# What the image holds, and how gemmd behaves in a locked-down container.
# shellcheck disable=SC2086 # $engine is a command with its options
set -eu
. tests/deploy/support.sh
image=$1 version=$2 revision=$3
engine=$(deploy/image/engine.sh)
name=gemmd-test-$$

clean_up() {
    $engine rm --force --volumes "$name" >/dev/null 2>&1
}

# The engines' default ulimits are more than a nested container may grant.
start() {
    $engine run --detach --name "$name" --read-only --cap-drop all --no-healthcheck \
        --security-opt no-new-privileges --ulimit nofile=4096:4096 --ulimit nproc=4096:4096 \
        --cpus 1 --memory 256m "$@" "$image" >/dev/null
}

describe() {
    $engine image inspect --format "$1" "$image"
}

check_contents() {
    $engine export "$name" | tar --list --verbose --numeric-owner >"$scratch/files"
    unpacked=$(awk '{ sum += $3 } END { print sum }' "$scratch/files")
    [ "$unpacked" -lt 40000000 ] || fail "the image unpacks to $unpacked bytes"
    echo "ok: it unpacks to $unpacked bytes"
    expect_equal "gemmd is the only program" \
        "$(awk '/^[-l].*bin\// { print $6 }' "$scratch/files")" usr/bin/gemmd
    expect "/data is the user's" "$(grep ' data/$' "$scratch/files")" "drwxr-xr-x 65532/65532"
    expect "it has libcurl, for downloads" "$(cat "$scratch/files")" libcurl-gnutls.so.4
    expect "it has libpq, for --database" "$(cat "$scratch/files")" libpq.so.5
    expect "it has certificates" "$(cat "$scratch/files")" etc/ssl/certs/ca-certificates.crt
    expect "the hub's cache is on the volume" "$(describe '{{json .Config.Env}}')" HF_HOME=/data/
    expect "/data is a volume" "$(describe '{{json .Config.Volumes}}')" '"/data"'
    labels=$(describe '{{json .Config.Labels}}')
    expect "a label gives the version" "$labels" "image.version\":\"$version\""
    expect "a label gives the revision" "$labels" "image.revision\":\"$revision\""
    expect "it declares its health check" "$($engine image inspect "$image" | tr -d ' \n')" \
        '["CMD","/usr/bin/gemmd","--health-check"]'
}

# With no network, port 8000 is the container's own.
check_defaults() {
    start --network none
    await 'info ready' $engine logs "$name"
    expect "it listens on all addresses" "$($engine logs "$name" 2>&1)" 0.0.0.0:8000
    expect_equal "the health check passes" "$($engine exec "$name" gemmd --health-check)" ready
    expect "the health check follows GEMMD_LISTEN" \
        "$($engine exec --env GEMMD_LISTEN=0.0.0.0:8001 "$name" gemmd --health-check ||
            echo "status $?")" "status 1"
    pid=$($engine inspect --format '{{.State.Pid}}' "$name")
    expect_equal "it is PID 1" "$(awk '/^NSpid/ { print $NF }' "/proc/$pid/status")" 1
    expect_equal "it is not root" "$(describe '{{.Config.User}}')" 65532:65532
    check_contents
    clean_up
}

# A request is held half sent across the signal, and must still be answered.
check_drain() {
    start --network host --env GEMMD_LISTEN=127.0.0.1:0 --env GEMMD_THREADS=2
    find_address $engine logs "$name"
    await 'info ready' $engine logs "$name"
    mkfifo "$scratch/body"
    ask /v1/matmul --verbose --request POST --upload-file - --header 'Expect: 100-continue' \
        <"$scratch/body" >"$scratch/answer" 2>"$scratch/trace" &
    client=$!
    exec 3>"$scratch/body"
    await 'HTTP/1.1 100' cat "$scratch/trace"
    $engine kill --signal TERM "$name" >/dev/null
    await stopping $engine logs "$name"
    echo "$PRODUCT" >&3
    exec 3>&-
    wait $client
    expect_product "a drain answers what had begun" "$(cat "$scratch/answer")"
    await stopped $engine logs "$name"
    expect_equal "a drain ends with 0" "$($engine wait "$name")" 0
}

# Usage: check_memory DATA_DIRECTORY. With an empty one, all that is stored is in memory.
check_memory() {
    start --network host --env GEMMD_LISTEN=127.0.0.1:0 --env "GEMMD_DATA_DIR=$1" \
        --memory-swap 256m
    find_address $engine logs "$name"
    await '"ready"' ask /readyz
    expect "the memory limit follows the cgroup" "$(ask /v1/info)" '"max_memory":214748320,'
    python3 tests/deploy/squeeze.py "${address#*:}" ||
        fail "under pressure: $($engine inspect --format '{{json .State}}' "$name")"
    group=/proc/$($engine inspect --format '{{.State.Pid}}' "$name")/root/sys/fs/cgroup
    peak=$(cat "$group/memory.peak" "$group/memory/memory.max_usage_in_bytes" 2>/dev/null || true)
    echo "ok: it survives in 256 MB (data directory '$1'), at a peak of ${peak:-unknown} bytes"
    clean_up
}

check_defaults
check_memory ''
check_memory /data
start --network host --env GEMMD_LISTEN=127.0.0.1:0
find_address $engine logs "$name"
await 'info ready' $engine logs "$name"
expect_product "it multiplies" "$(ask /v1/matmul --data "$PRODUCT")"
expect "/metrics counts that" "$(ask /metrics)" 'route="/v1/matmul",status="200"} 1'
expect "it can write to /data" "$(ask /v1/tensors/w --request PUT --data '[1]')" '"bytes":4'
expect "--cpus 1 gives one compute thread" "$(ask /v1/info)" '"threads":1,'
clean_up
check_drain
