#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing. "build" is enough for the demo; "all" adds the tests'.
set -eu
cd "$(dirname "$0")/.."

packages="gcc libc6-dev make libseccomp-dev libinih-dev libjansson-dev libmd-dev libssl-dev scdoc python3"
if [ "$1" = all ]; then
    packages="$packages libcmocka-dev python3-pytest python3-pytest-xdist python3-hypothesis python3-venv
        python3-pandas python3-matplotlib python3-openpyxl nodejs ruby perl default-jdk-headless tzdata
        util-linux procps time strace jq git zsh fish busybox-static cpio qemu-system-x86 runsc
        pre-commit parallel openssh-server openssh-client dpkg-dev
        curl openssl iproute2 python3-requests python3-pip clang libclang-rt-dev
        bubblewrap hyperfine clang-format clang-tidy shellcheck flake8"
fi

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

updated=
update_lists() {
    [ -n "$updated" ] || as_root apt-get update -q
    updated=yes
}

install_missing() {
    missing=
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    update_lists
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends $missing
}

# The guest's kernel is unpacked into build/, not installed: that would touch this machine's boot.
fetch_guest_kernel() {
    [ ! -e build/guest/vmlinuz ] && [ "$(uname -m)" = x86_64 ] || return 0
    update_lists
    image=$(apt-cache depends linux-image-amd64 linux-image-generic 2>/dev/null |
        sed -n 's/.*Depends: \(linux-image-[0-9].*\)/\1/p' | head -n 1)
    mkdir -p build/guest
    (
        cd build/guest
        apt-get download -q "$image"
        dpkg-deb --fsys-tarfile "$image"_*.deb | tar -x --wildcards './boot/vmlinuz-*'
        mv boot/vmlinuz-* vmlinuz
        rm -r boot "$image"_*.deb
    )
}

# The official client, which the MCP server is tested with.
fetch_mcp_client() {
    [ -d build/mcp/node_modules/@modelcontextprotocol/client ] ||
        npm install --silent --ignore-scripts --prefix build/mcp @modelcontextprotocol/client@2.6.0
}

# shellcheck disable=SC2086
install_missing $packages
if [ "$1" = all ]; then
    version=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    install_missing "libpython$version-testsuite"
    command -v npm >/dev/null || install_missing npm
    fetch_mcp_client
    fetch_guest_kernel
fi
