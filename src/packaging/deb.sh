#!/bin/sh
# Makes a Debian package of an installed tree: deb.sh TREE VERSION FOLDER
set -eu
umask 022
tree=$1 version=$2 folder=$3
here=$(dirname "$0")

# The project has no address of its own, so the package names the author of the commit that it was built from.
maintainer=${DEB_MAINTAINER:-$(git --git-dir=.git log -1 --format='%an <%ae>' 2>/dev/null || true)}
if [ -z "$maintainer" ]; then
    maintainer="sbxrun maintainers"
    echo "The package has no maintainer's address. To give one, set DEB_MAINTAINER='NAME <ADDRESS>'." >&2
fi

strip --remove-section=.comment "$tree/usr/bin/sbxrun"
gzip -9n "$tree"/usr/share/man/man*/*
install -D -m 644 "$here/apparmor" "$tree/usr/share/sbxrun/apparmor"
install -D -m 644 README.md "$tree/usr/share/doc/sbxrun/README.md"
install -D -m 644 "$here/copyright" "$tree/usr/share/doc/sbxrun/copyright"
gzip -9n >"$tree/usr/share/doc/sbxrun/changelog.gz" <<END
sbxrun ($version) unstable; urgency=medium

  * Version $version. The manual, starting with sbxrun-tutorial(7), describes
    it. The source's git history lists the changes.

 -- $maintainer  $(date -uR -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END
install -D -m 755 "$here/postinst.sh" "$tree/DEBIAN/postinst"
install -D -m 755 "$here/prerm.sh" "$tree/DEBIAN/prerm"

# dpkg-shlibdeps needs a debian/control file, even an empty one.
mkdir "$tree/debian"
: >"$tree/debian/control"
depends=$(cd "$tree" && dpkg-shlibdeps -O usr/bin/sbxrun 2>/dev/null)
rm -r "$tree/debian"

(cd "$tree" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
cat >"$tree/DEBIAN/control" <<END
Package: sbxrun
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk "$tree/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: ca-certificates, libssl3, libarchive13
Suggests: git
Section: utils
Priority: optional
Description: run untrusted code in a throwaway sandbox
 The code gets no network and none of the user's files or variables, and has
 limits on time, memory, processes, CPU and disk. sbxrun needs no root, daemon
 or setuid bit.
END
dpkg-deb --root-owner-group --build "$tree" "$folder"
