#!/bin/sh
# The choice of a container engine and of a base, with stand-ins for docker and podman.
set -eu
. tests/deploy/support.sh
unset ENGINE
PATH=$scratch:$PATH

# stand_in NAME SCRIPT
stand_in() {
    printf '#!/bin/sh\n%s\n' "$2" >"$scratch/$1"
    chmod +x "$scratch/$1"
}

stand_in docker true
stand_in podman true
expect_equal "docker comes first" "$(deploy/image/engine.sh)" docker
expect "ENGINE chooses" "$(ENGINE=podman deploy/image/engine.sh)" podman
expect_equal "a base that is there is used" "$(deploy/image/base.sh wanted)" wanted

stand_in docker 'case $* in *wanted) false ;; esac'
expect "a base that cannot be pulled is replaced" "$(deploy/image/base.sh wanted 2>/dev/null)" gemmd-base

stand_in docker false
expect "a docker without a daemon is passed over" "$(deploy/image/engine.sh)" podman

stand_in podman false
expect "no engine is a failure" "$(deploy/image/engine.sh 2>&1 || echo "status $?")" "status 1"
