# shellcheck shell=sh
# What these tests share. Source it from the repository's root.
scratch=$(mktemp -d)
server=

# A test that leaves more behind defines this again.
clean_up() {
    [ -z "$server" ] || kill "$server" 2>/dev/null
}
trap 'clean_up || true; rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect WHAT TEXT PART
expect() {
    case $2 in
    *"$3"*) echo "ok: $1" ;;
    *) fail "$1: no '$3' in: $2" ;;
    esac
}

# expect_equal WHAT ACTUAL EXPECTED
expect_equal() {
    [ "$2" = "$3" ] || fail "$1: '$2' is not '$3'"
    echo "ok: $1"
}

# await PATTERN COMMAND...: until the command prints a match. The limit only ends a hang.
await() {
    pattern=$1
    shift
    deadline=$(($(date +%s) + 60))
    until "$@" 2>&1 | grep -q "$pattern"; do
        [ "$(date +%s)" -lt $deadline ] || fail "no '$pattern' in: $("$@" 2>&1)"
        sleep 0.05
    done
}

# find_address COMMAND...: sets $address from the log that the command prints.
find_address() {
    await 'listening.*threads' "$@"
    address=$("$@" 2>&1 | grep -o '127\.0\.0\.1:[0-9]*')
}

# ask PATH [CURL_OPTION]...
ask() {
    path=$1
    shift
    curl --silent --show-error --noproxy '*' --max-time 60 "$@" "http://$address$path"
}

PRODUCT='{"a": [[1, 2], [3, 4]], "b": [[5, 6], [7, 8]]}'

expect_product() {
    expect "$1" "$2" '[[19,22],[43,50]]'
}

# The main job, far from the checkout and with no environment.
check_program() {
    env --ignore-environment --chdir / "$1" --listen 127.0.0.1:0 2>"$scratch/log" &
    server=$!
    find_address cat "$scratch/log"
    expect_product "$1 multiplies" "$(ask /v1/matmul --data "$PRODUCT")"
    kill $server
    wait $server || fail "$1 ended with $?"
    server=
}
