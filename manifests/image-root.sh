#!/bin/sh
# Lays out the image's whole file system: the binary, the libraries it links to, and the CA roots.
# The Dockerfile runs this on Debian, and the packaging tests run the binary inside the result.
set -eu

binary=${1:?usage: image-root.sh BINARY DIRECTORY}
root=${2:?usage: image-root.sh BINARY DIRECTORY}

install -D -m 755 "$binary" "$root/bin/openstack-cloud-controller-manager"

libraries=$(ldd "$binary" | grep -o '/[^ ]*')
for library in $libraries; do
    install -D -m 755 "$library" "$root$library"
done

for file in /etc/ssl/certs/ca-certificates.crt \
    /usr/share/doc/ca-certificates/copyright \
    /usr/share/doc/libc6/copyright \
    /usr/share/doc/libgcc-s1/copyright; do
    install -D -m 644 "$file" "$root$file"
done

# Lets vulnerability scanners see which packages those files came from.
install -D -m 644 /etc/os-release "$root/etc/os-release"
install -d "$root/var/lib/dpkg"
dpkg-query --status ca-certificates libc6 libgcc-s1 > "$root/var/lib/dpkg/status"

# A pod's hostAliases must win over DNS, whatever the C library's default.
echo 'hosts: files dns' > "$root/etc/nsswitch.conf"
