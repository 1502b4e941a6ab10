#!/bin/sh
# As root, builds Debian 13 with its own Python in the new folder $1: as an OCI layout, oci, and as an archive, docker.tar.
set -eu
work=$1.new
rm -rf "$work"
mkdir -p "$work"
cd "$work"
umoci init --layout oci
umoci new --image oci:13
umoci unpack --image oci:13 bundle
debootstrap --variant=minbase --include=python3,python3-pip,python3-pytest,patch,git trixie bundle/rootfs >log
umoci repack --refresh-bundle --image oci:13 bundle
# This makes a second layer, of deletions.
rm -r bundle/rootfs/var/cache/apt/archives/*.deb bundle/rootfs/usr/share/doc/* bundle/rootfs/usr/share/locale/*
umoci repack --image oci:13 bundle
umoci config --image oci:13 --config.env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umoci gc --layout oci
skopeo copy -q oci:oci:13 docker-archive:docker.tar:debian:13
rm -r bundle log
chmod -R a+rX .
mv "$work" "$1"
