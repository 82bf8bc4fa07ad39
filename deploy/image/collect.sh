#!/bin/sh
# Usage: collect.sh PROGRAM ROOT
# Lays out the image's files under ROOT. The libraries are those that the loader names, so nothing
# here depends on the architecture or on what gemmd links.
set -eu
program=$1 root=$2
user=65532

install -D --strip "$program" "$root/usr/bin/gemmd"
install -D -m 644 LICENSE "$root/usr/share/doc/gemmd/copyright"
install -d -o $user -g $user "$root/data"
install -d "$root/etc" "$root/var/lib/dpkg/status.d"
echo "gemmd:x:$user:$user::/data:/nonexistent" >"$root/etc/passwd"
echo "gemmd:x:$user:" >"$root/etc/group"

path_of() {
    /sbin/ldconfig --print-cache | awk -v name="$1" '$1 == name { print $NF; exit }'
}

# gemmd loads these only for a download and for --database, so the loader does not name them.
curl=$(path_of libcurl-gnutls.so.4) pq=$(path_of libpq.so.5)
# glibc loads this when one of OpenMP's threads ends, and aborts without it.
unwinder=$(path_of libgcc_s.so.1)
libraries=$({ ldd "$program" && ldd "$curl" && ldd "$pq"; } | grep -o '/[^ ]*' | sort -u)
for library in "$curl" "$pq" "$unwinder" $libraries; do
    install -D "$library" "$root$library"
    # Each library brings its licence, and the package record that vulnerability scanners read.
    # dpkg may know the file with or without /usr.
    file=$(realpath "$library")
    package=$(dpkg-query --search "*${file#/usr}" | sed -n '1s/:.*//p')
    install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
    dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
done
cp --parents --dereference --recursive /etc/os-release /usr/share/common-licenses \
    /etc/ssl/certs/ca-certificates.crt /usr/share/doc/ca-certificates/copyright "$root"
dpkg-query --status ca-certificates >"$root/var/lib/dpkg/status.d/ca-certificates"
