#!/bin/sh
# Run by dpkg before removing the package: disables the AppArmor profile that postinst.sh enabled.
set -eu
link=${DPKG_ROOT:-}/etc/apparmor.d/sbxrun
if [ "$1" = remove ] && [ "$(readlink "$link")" = /usr/share/sbxrun/apparmor ]; then
    apparmor_parser --remove "$link" >/dev/null 2>&1 || true
    rm "$link"
fi
