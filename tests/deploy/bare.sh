#!/bin/sh
# Follows the README in a Debian 12 that has only git and make, on a clone of HEAD. Root starts the
# server, and an ordinary user runs the tests, so packages are installed both without and with sudo.
set -eu
. tests/deploy/support.sh
[ "$(id -u)" = 0 ] || fail "making and entering a root file system needs root"
root=$scratch/root
clone=/home/newcomer/gemmd
makes=

clean_up() {
    [ -z "$makes" ] || kill -TERM "-$makes" 2>/dev/null
}

# inside USER COMMAND: starts it in the process group $makes. Of our environment it gets only the
# ways to the package mirrors. No one else sees its mounts, so removing the root cannot reach /dev.
inside() {
    # shellcheck disable=SC2016,SC2046 # the inner shell expands; one word for each variable
    setsid unshare --mount sh -euc '
        mount --bind "$0" "$0"
        mount -o remount,bind,suid,exec "$0"
        mount -t proc proc "$0/proc"
        mount --rbind /dev "$0/dev"
        exec "$@"' "$root" \
        chroot --userspec "$1:$1" "$root" env --ignore-environment \
        HOME="$(chroot "$root" getent passwd "$1" | cut -d: -f6)" \
        PATH="$([ "$1" != root ] || echo /usr/sbin:)/usr/bin" \
        $(env | grep -iE '^((https?|no)_proxy|pip_index_url)=') sh -euc "$2" &
    makes=$!
}

finish() {
    wait $makes || fail "$1"
    makes=
    echo "ok: $1"
}

deploy/image/bootstrap.sh "$root" --include=git,make
# A mirror may need these. Installing ca-certificates takes in the site's own authorities.
for setting in /etc/hosts /etc/pip.conf /usr/local/share/ca-certificates; do
    [ ! -e $setting ] || cp --recursive --dereference --parents $setting "$root"
done
git clone --quiet --bare --depth 1 "file://$PWD" "$root/srv/gemmd.git"

inside root "git clone /srv/gemmd.git $clone && cd $clone && make run ARGS='--listen 127.0.0.1:0'" \
    >"$scratch/log" 2>&1
until grep -q 'listening.*threads' "$scratch/log"; do
    kill -0 $makes 2>/dev/null || fail "make run ended: $(cat "$scratch/log")"
    sleep 1
done
find_address grep listening "$scratch/log"
example=$(grep --max-count 1 '^curl.*matmul' README.md | sed "s/localhost:8000/$address/")
expect_product "make run answers the README's product" "$(no_proxy='*' sh -c "$example")"
clean_up

inside root "apt-get -qq install sudo && useradd --no-create-home newcomer &&
    chown --recursive newcomer: /home/newcomer &&
    printf '%s\n' 'Defaults env_keep += \"http_proxy https_proxy no_proxy\"' \
        'newcomer ALL=NOPASSWD: ALL' >/etc/sudoers.d/newcomer"
finish "there is a user with sudo"

inside newcomer "cd $clone && make --keep-going test"
finish "make test passes"
