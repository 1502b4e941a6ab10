#!/bin/sh
# Makes a Debian package of an installed tree: deb.sh TREE VERSION FOLDER
set -eu
umask 022
tree=$1 version=$2 folder=$3
here=$(dirname "$0")

strip "$tree/usr/bin/sbxrun"
gzip -9n "$tree"/usr/share/man/man*/*
install -D -m 644 "$here/apparmor" "$tree/usr/share/sbxrun/apparmor"
install -D -m 644 README.md "$tree/usr/share/doc/sbxrun/README.md"
install -D -m 755 "$here/postinst.sh" "$tree/DEBIAN/postinst"
install -D -m 755 "$here/prerm.sh" "$tree/DEBIAN/prerm"

# dpkg-shlibdeps needs a debian/control file, even an empty one.
mkdir "$tree/debian"
: >"$tree/debian/control"
depends=$(cd "$tree" && dpkg-shlibdeps -O usr/bin/sbxrun 2>/dev/null)
rm -r "$tree/debian"

cat >"$tree/DEBIAN/control" <<END
Package: sbxrun
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEB_MAINTAINER:-sbxrun maintainers}
Installed-Size: $(du -sk "$tree/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: ca-certificates, libssl3
Suggests: git
Section: utils
Priority: optional
Description: run code that nobody reviewed, so that it can do no harm
 A sandbox with no network, no secrets and a ceiling on everything. It needs
 no root, daemon or setuid bit.
END
dpkg-deb --root-owner-group --build "$tree" "$folder"
