#!/bin/sh
# fetch.sh FOLDER: unpacks a small arm64 Debian into FOLDER/root: a kernel, what the tests run, and the libraries for a
# cross build. apt keeps its state in FOLDER, so this machine's own packages and architectures are not touched.
set -eu
folder=$(realpath -m "$1")
packages="base-passwd bash bsdutils busybox-static coreutils dash findutils grep libc-bin mount sed util-linux
    python3-hypothesis python3-pytest libinih-dev libjansson-dev libssl-dev libarchive-dev nettle-dev"

for_arm64() {
    program=$1
    shift
    "$program" -q -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State="$folder" -o Dir::State::status="$folder/status" -o Dir::Cache="$folder" "$@"
}

mkdir -p "$folder/lists/partial" "$folder/archives/partial" "$folder/root"
: >"$folder/status"
for_arm64 apt-get update
# shellcheck disable=SC2086
for_arm64 apt-get install -y --download-only --no-install-recommends $packages
cd "$folder/archives"
for_arm64 apt-get download "$(for_arm64 apt-cache depends linux-image-cloud-arm64 | sed -n 's/.*Depends: //p')"

cd "$folder/root"
for name in bin lib sbin; do
    mkdir -p "usr/$name"
    ln -sfn "usr/$name" "$name"
done
for package in ../archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --exclude=./usr/share/doc --exclude=./usr/share/locale
done
mv boot/vmlinuz-* boot/vmlinuz
# What the packages' scripts would have done. Bytecode is the same on every architecture, and slow to make in the guest.
cp usr/share/base-passwd/passwd.master etc/passwd
cp usr/share/base-passwd/group.master etc/group
/usr/bin/python3 -m compileall -q -s "$PWD" -p / "$PWD"/usr/lib/python3*
chmod -R a+rX .
