#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing. "build" is enough for the demo, "all" is for `make test`,
# and "slow" is for `make test-all` and `make bench`. "peers" is only the sandboxes that `make bench` compares with.
set -eu
cd "$(dirname "$0")/.."

packages="gcc libc6-dev make libseccomp-dev libinih-dev libjansson-dev nettle-dev libssl-dev libarchive-dev scdoc python3"
if [ "$1" = all ] || [ "$1" = slow ]; then
    packages="$packages libcmocka-dev python3-pytest python3-pytest-xdist python3-hypothesis python3-venv
        python3-pandas python3-matplotlib python3-openpyxl nodejs ruby perl default-jdk-headless tzdata
        util-linux procps time strace jq git git-lfs autoconf automake cmake zsh fish busybox-static cpio qemu-system-x86 runsc
        pre-commit parallel openssh-server openssh-client dpkg-dev lintian
        curl openssl iproute2 python3-requests python3-pip maven gradle clang libclang-rt-dev
        tmux vim less gdb rbenv g++ php-cli sqlite3 libtool skopeo umoci zstd libzstd-dev zlib1g-dev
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

# Unpacks, into the folder $1, the kernel of the first of the other arguments that apt has.
# It is not installed: that would change how this machine boots.
fetch_guest_kernel() {
    home=/usr/local/share/sbxrun/$1
    shift
    [ ! -e "$home/boot/vmlinuz" ] && [ "$(uname -m)" = x86_64 ] || return 0
    update_lists
    image=$(apt-cache depends "$@" 2>/dev/null | sed -n 's/.*Depends: \(linux-image-[0-9].*\)/\1/p' | head -n 1)
    if [ -z "$image" ]; then
        echo "apt has no $1, so $home stays empty" >&2
        return 0
    fi
    # Ubuntu keeps the modules in a package of their own.
    modules=$(apt-cache depends "$image" | sed -n 's/.*Depends: \(linux-modules-[0-9].*\)/\1/p')
    wanted=$(grep -oE '"(drivers|net|fs)/[a-z0-9_/]+"' src/backend/vm/host/kernel.c | tr -d '"' | paste -s -d '|')
    rm -rf build/kernel
    mkdir -p build/kernel
    (
        cd build/kernel
        # shellcheck disable=SC2086
        apt-get download -q "$image" $modules
        for package in *.deb; do dpkg-deb -x "$package" .; done
        mv boot/vmlinuz-* boot/vmlinuz
        chmod -R a+rX .
        { find . | grep -E "/kernel/($wanted)\.ko"; echo boot/vmlinuz; } | while read -r file; do
            as_root install -D -m 644 "$file" "$home/$file"
        done
    )
    rm -r build/kernel
}

# For tests/arm64. Only Debian serves arm64 packages from the sources that an x86-64 machine has.
fetch_arm64_guest() {
    home=/usr/local/share/sbxrun/arm64
    [ "$(uname -m)" = x86_64 ] && grep -qx ID=debian /etc/os-release || return 0
    install_missing qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross e2fsprogs
    [ ! -e "$home" ] || return 0
    rm -rf build/arm64-packages
    sh tests/arm64/fetch.sh build/arm64-packages
    as_root rm -rf "$home.new"
    as_root mkdir -p "$(dirname "$home")"
    as_root cp -a --no-preserve=ownership build/arm64-packages/root "$home.new"
    as_root mv "$home.new" "$home"
    rm -r build/arm64-packages
}

# The official client, which the MCP server is tested with.
fetch_mcp_client() {
    [ -d build/mcp/node_modules/@modelcontextprotocol/client ] ||
        npm install --silent --ignore-scripts --prefix build/mcp @modelcontextprotocol/client@2.6.0
}

# Claude Code, and a public project for it to work on, where every user can read them.
fetch_agent() {
    home=/usr/local/share/sbxrun/agent
    version=2.1.358
    [ "$(cat "$home/version" 2>/dev/null)" != $version ] || return 0
    rm -rf build/agent
    npm install --silent --ignore-scripts --prefix build/agent @anthropic-ai/claude-code@$version
    npm pack --silent --pack-destination build/agent minimist@1.2.8 >/dev/null
    # Debian's npm also installs the build for musl.
    as_root install -D -m 755 build/agent/node_modules/@anthropic-ai/claude-code-linux-*64/claude "$home/claude"
    as_root install -m 644 build/agent/minimist-1.2.8.tgz "$home/minimist.tgz"
    echo $version | as_root tee "$home/version" >/dev/null
    rm -r build/agent
}

# Debian 12 has no package of the official Python client. Without micromamba, its one test is skipped.
fetch_python_mcp_client() {
    [ -d build/mcp/python ] || ! command -v micromamba >/dev/null ||
        micromamba create -q -y -p "$PWD/build/mcp/python" -c conda-forge python=3.12 mcp=1.28.1
}

# Installs the other arguments from conda-forge in the folder $1, where every user can run them.
fetch_runtimes() {
    home=/usr/local/share/sbxrun/runtimes/$1
    shift
    [ "$(cat "$home/wanted" 2>/dev/null)" != "$*" ] && command -v micromamba >/dev/null || return 0
    as_root rm -rf "$home"
    as_root "$(command -v micromamba)" create -q -y -p "$home" -c conda-forge "$@"
    echo "$*" | as_root tee "$home/wanted" >/dev/null
}

# shellcheck disable=SC2086
install_missing $packages
if [ "$1" = all ] || [ "$1" = slow ]; then
    version=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    install_missing "libpython$version-testsuite"
    command -v npm >/dev/null || install_missing npm
    fetch_mcp_client
    fetch_guest_kernel kernel linux-image-amd64 linux-image-generic
fi

# Installs the npm package $2 in the folder $1, where every user can run it.
fetch_from_npm() {
    home=/usr/local/share/sbxrun/$1
    [ ! -e "$home" ] || return 0
    npm install --silent --ignore-scripts --prefix "build/npm/$1" "$2"
    as_root mkdir -p "$(dirname "$home")"
    as_root mv "build/npm/$1" "$home"
    as_root chown -R -h 0:0 "$home"
}

if [ "$1" = peers ]; then
    install_missing hyperfine bubblewrap crun busybox-static socat ripgrep
    command -v npm >/dev/null || install_missing npm
    fetch_from_npm codex @openai/codex@0.177.4
    fetch_from_npm sandbox-runtime @anthropic-ai/sandbox-runtime@0.0.84
    # sandbox-runtime asks for this Node. Without micromamba it gets the system's.
    fetch_runtimes peers nodejs=22
fi

if [ "$1" = slow ]; then
    install_missing python3-ipykernel python3-jupyter-client
    fetch_python_mcp_client
    fetch_agent
    install_missing chromium
    fetch_from_npm tsx tsx@4.23.18
    # The loaders are tested on both ends of what sbxrun-support(7) lists. Without micromamba, those tests are skipped.
    fetch_runtimes oldest python=3.8 nodejs=18 typescript=5 openjdk=11 pip numpy matplotlib-base
    fetch_runtimes newest python=3.15 nodejs openjdk pip numpy uv
    # The dev server that a browser opens through --publish. It needs a later Node than Debian 12's.
    (PATH=/usr/local/share/sbxrun/runtimes/newest/bin:$PATH && fetch_from_npm vite vite@8.3.4)
    fetch_runtimes mise mise
    # Debian 12's git has no reftable.
    fetch_runtimes git git
    # Debian's packages of these would start services.
    fetch_runtimes servers postgresql redis-server
    # A second kernel, with a later Landlock ABI. Debian 12 has it.
    fetch_guest_kernel kernel-6.12 linux-image-6.12-amd64
    fetch_arm64_guest
    install_missing python3-toolz debootstrap debian-archive-keyring podman
    [ -e /usr/local/share/sbxrun/debian-13 ] || as_root sh tests/support/debian_image.sh /usr/local/share/sbxrun/debian-13
fi
