#!/bin/sh
# Run by dpkg after installing: enables sbxrun's AppArmor profile, but only if AppArmor can parse it.
# Versions before 4.0 cannot, and would fail at each boot if the profile were in /etc/apparmor.d.
set -eu
profile=/usr/share/sbxrun/apparmor
link=${DPKG_ROOT:-}/etc/apparmor.d/sbxrun
if [ "$1" = configure ] && [ -d "${link%/*}" ] &&
    apparmor_parser --skip-kernel-load --skip-cache "${DPKG_ROOT:-}$profile" >/dev/null 2>&1; then
    [ -e "$link" ] || [ -L "$link" ] || ln -s "$profile" "$link"
    if aa-enabled --quiet 2>/dev/null; then
        apparmor_parser --replace "$link" || echo "sbxrun: its AppArmor profile did not load; see sbxrun --doctor" >&2
    fi
fi
