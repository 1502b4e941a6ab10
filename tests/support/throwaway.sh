#!/bin/sh
# Runs a command in throwaway PID, mount, IPC and network namespaces, where only one folder of the host's can be written.
# A Landlock run has no namespaces of its own, so this keeps a fault in it away from the machine.
# Usage: throwaway.sh FOLDER UID COMMAND...
set -eu
if [ "$1" != --inside ]; then
    [ "$(id -u)" = 0 ] && as_root= || as_root="--map-current-user --keep-caps"
    # shellcheck disable=SC2086
    exec unshare $as_root --pid --fork --kill-child --mount-proc --net --ipc sh "$0" --inside "$@"
fi
folder=$2 uid=$3 here=$PWD
shift 3
PATH=$PATH:/usr/sbin:/sbin ip link set lo up
mount --bind "$folder" "$folder"
mount -o remount,bind,ro /
mount -t tmpfs -o size=2g,exec none /dev/shm
cd "$here"
if [ "$(id -u)" = "$uid" ]; then
    [ "$uid" = 0 ] || set -- setpriv --inh-caps=-all --ambient-caps=-all "$@"
else
    set -- setpriv --reuid="$uid" --regid="$uid" --clear-groups "$@"
fi
# This shell stays as PID 1, and reaps orphans.
"$@"
exit
