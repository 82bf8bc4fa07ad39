#!/bin/sh
# Usage: deb.sh PACKAGE
# The package is unpacked and not installed, which would start a service on this machine.
set -eu
. tests/deploy/support.sh
package=$(realpath "$1")

lintian --fail-on error,warning "$package"
echo "ok: lintian has no errors or warnings"
expect "it depends on its libraries" "$(dpkg-deb --field "$package" Depends)" libmicrohttpd
expect "apt can satisfy that" "$(apt-get --simulate --reinstall install "$package")" "Conf gemmd"

dpkg-deb --raw-extract "$package" "$scratch/root"
expect "the unit starts the packaged program" \
    "$(find "$scratch/root" -name gemmd.service -exec cat {} +)" 'ExecStart="/usr/bin/gemmd"'
expect "installing enables the unit" "$(cat "$scratch/root/DEBIAN/postinst")" "enable 'gemmd.service'"
expect "settings survive upgrades" "$(cat "$scratch/root/DEBIAN/conffiles")" /etc/default/gemmd
check_program "$scratch/root/usr/bin/gemmd"
