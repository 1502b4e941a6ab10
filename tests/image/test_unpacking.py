"""Layers give the files that the OCI specification says, and a hostile one is refused."""
import gzip
import os
import pathlib
import subprocess
import tarfile

import pytest

from harness import output_of, tree
from images import (MTIME, busybox, docker_archive, entry, file, folder, hard_link, in_image, oci_layout, refusal, symlink, tar,
                    zstd)


def shows(caller, layers, script):
    return output_of(in_image(caller, oci_layout(caller.folder / "image", [busybox(), *layers]), script))


def listing(caller, *layers):
    return shows(caller, layers, "cd /a && find * | sort").split()


def test_a_whiteout_deletes_only_what_the_layers_below_have(caller):
    assert listing(caller, [file("a/gone"), file("a/kept"), file("a/deep/er/file"), file("a/again"), file("a/mixed/old")],
                   [file("a/.wh.gone"), file("a/.wh.deep"), file("a/again"), file("a/.wh.again"), file("a/.wh.never"),
                    file("a/mixed/new"), file("a/.wh.mixed"), file("a/missing/.wh.x"), file("a/kept/.wh.x")]) == [
        "again", "kept", "mixed", "mixed/new"]


@pytest.mark.parametrize("position", [0, 1, 3])
def test_an_opaque_folder_keeps_the_entries_of_its_own_layer(user, position):
    upper = [file("a/b/c/new"), folder("a/empty"), hard_link("a/link", "elsewhere")]
    upper.insert(position, file("a/.wh..wh..opq"))
    lower = [file("elsewhere"), file("a/old"), file("a/b/c/old"), file("a/b/d/old"), file("a/empty/old"), symlink("a/bin", "/bin")]
    assert listing(user, lower, upper) == ["b", "b/c", "b/c/new", "empty", "link"]


def test_an_opaque_top_starts_afresh(user):
    image = oci_layout(user.folder / "image", [[file("old/file")], [file("new"), file(".wh..wh..opq")], busybox()])
    assert output_of(in_image(user, image, "test ! -e /old && ls /new")) == "/new"


def test_each_kind_of_entry_replaces_each_other(caller):
    kinds = {"file": lambda name: [file(name, "x")], "folder": lambda name: [folder(name), file(f"{name}/inner")],
             "link": lambda name: [symlink(name, "/other")]}
    pairs = [(old, new) for old in kinds for new in kinds]
    layers = [[file("other/kept")], *([made for pair in pairs for made in kinds[pair[side]]("a/" + "-".join(pair))]
                                      for side in (0, 1))]
    shown = {"file": "regular file", "folder": "directory", "link": "symbolic link"}
    assert shows(caller, layers, "ls /other; cd /a; stat -c '%n %F' *").splitlines() == [
        "kept", *(f"{old}-{new} {shown[new]}" for old, new in pairs)]


def test_hard_links_cross_layers_and_outlive_their_original(caller):
    layers = [[file("a/one", "old"), symlink("short", "a")],
              [hard_link("a/two", "./a/one"), hard_link("a/three", "/short/one"), hard_link("a/two", "a/two")],
              [file("a/one", "new")]]
    assert shows(caller, layers, "cd /a; cat one two three; stat -c ' %h' two") == "newoldold 2"


def test_paths_go_through_links_within_the_image(caller):
    layers = [[file("usr/lib/old"), file("usr/lib/kept"), folder("a"), symlink("lib", "usr/lib"), symlink("var/a", "/a"),
               symlink("usr/lib/up", "../../var/a/"), symlink("sloppy", "../../../a")],
              [file("lib/new/file"), file("lib/.wh.old"), file("var/a/absolute"), file("lib/up/chain"), file("/a/rooted")]]
    assert shows(caller, layers, "ls /usr/lib /sloppy/").split() == [
        "/sloppy/:", "absolute", "chain", "rooted", "/usr/lib:", "kept", "new", "up"]


def test_the_old_contents_of_a_folder_that_became_a_link_are_not_deleted_at_its_target(user):
    assert listing(user, [file("a/x"), file("b/x")], [symlink("b", "a"), file("b/.wh.x")]) == ["x"]


def test_the_owner_can_use_everything_and_nothing_gives_privilege(caller):
    layers = [[folder("a"), folder("a/closed", 0), folder("a/fixed", 0o555), file("a/closed/old", "x", 0), folder("a/tmp", 0o3777),
               file("a/su", "", 0o6755), file("a/null"), entry("a/null", tarfile.CHRTYPE, devmajor=1, devminor=3),
               hard_link("a/null2", "a/null"), entry("a/disk", tarfile.BLKTYPE), entry("a/pipe", tarfile.FIFOTYPE)],
              [file("a/closed/new", "", 0o444), file("a/fixed/new", "", 0o011)]]
    assert shows(caller, layers, "cd /a; stat -c '%n=%a' * */*").split() == [
        "closed=700", "fixed=755", "pipe=644", "su=755", "tmp=1777", "closed/new=644", "closed/old=600", "fixed/new=711"]


def test_times_are_kept_and_attributes_are_not(user):
    hiding = entry("a/b", tarfile.DIRTYPE, 0o755, pax_headers={"SCHILY.xattr.user.overlay.redirect": "/bin"})
    assert shows(user, [[hiding, file("a/b/c", "x"), symlink("a/d", "b")]], "stat -c %Y /a/b /a/b/c /a/d").split() == [str(MTIME)] * 3
    assert [os.listxattr(path) for path in user.folder.glob(".cache/sbxrun/images/*/root/a/b")] == [[]]


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_names_keep_their_bytes(user, format):
    names = ["é", "e\u0301", "\u212b", "日本", "\udcff\udcfe", "a\nb", "-x y\\", "._a", "...", "\x1b[2J", "n" * 255]
    long = "/".join(["d" * 200] * 10)
    layer = tar([*(made for name in names for made in (file(f"a/{name}"), symlink(f"b/{name}", name), hard_link(f"c/{name}", f"a/{name}"))),
                 file(long, "deep")], format)
    assert shows(user, [layer], f"cat /{long}") == "deep"
    root, = user.folder.glob(".cache/sbxrun/images/*/root")
    assert sorted(os.listdir(root / "a")) == sorted(os.listdir(root / "c")) == sorted(names)
    assert [os.readlink(root / "b" / name) for name in names] == names


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_a_sparse_file_stays_sparse(user, tmp_path, format):
    with open(tmp_path / "sparse", "wb") as sparse:
        sparse.seek(3 << 30)
        sparse.write(b"middle")
        sparse.truncate(5 << 30)
    layer = subprocess.check_output(["tar", "-cS", "--format", format, "-C", tmp_path, "sparse"])
    text, size, blocks = shows(user, [layer], "dd if=/sparse bs=6 skip=536870912 count=1 2>/dev/null; stat -c ' %s %b' /sparse").split()
    assert (text, int(size)) == ("middle", 5 << 30) and int(blocks) < 1000


def test_empty_and_unpadded_layers_and_runs_of_zeros(user):
    layers = [b"", bytes(1024), [file("zeros", bytes(1 << 20) + b"x" + bytes(1 << 20))], tar([file("last", "abc")])[:515]]
    assert shows(user, layers, r"cat /last; tr -d '\0' </zeros; wc -c </zeros") == "abcx2097153"


def hostile_layers(outside):
    up = "../" * 12 + str(outside)[1:]
    return {
        "a path": ([file(f"{up}/new")], "leads out"),
        "a rooted path": ([file(f"/a/../{up}/new")], "leads out"),
        "the top's parent": ([folder("..", 0o777)], "leads out"),
        "the top": ([symlink(".", outside), file("new")], "has to be a folder"),
        "an absolute link": ([symlink("x", outside), file("x/new")], "leads out"),
        "a relative link": ([symlink("x", up), file("x/secret")], "leads out"),
        "a chain of links": ([symlink("x", "."), symlink("y", "x/.."), file("y/seal")], "leads out"),
        "a loop": ([symlink("x", "y"), symlink("y", "x"), file("x/new")], "Too many levels"),
        "a hard link": ([hard_link("x", f"{up}/secret")], "not in the image"),
        "an absolute hard link": ([hard_link("x", outside / "secret")], "not in the image"),
        "a hard link through a link": ([symlink("x", outside), hard_link("y", "x/secret")], "not in the image"),
        "a whiteout": ([file(f"{up}/.wh.secret")], "leads out"),
        "a whiteout of the parent": ([file(".wh...")], "deletes no file"),
        "a name with an escape": ([file("../\x1b[2J\n")], r"\x1b[2J\x0a"),
        "a long name": ([file("n" * 256)], "too long"),
        "a long path": ([file("d/" * 3000 + "f")], "longer than"),
        "deep folders": ([file("d/" * 200 + "f")], "nest more than 128"),
    }


@pytest.mark.parametrize("name", hostile_layers(pathlib.Path("/outside")))
def test_a_hostile_layer_is_refused_and_changes_nothing(caller, name):
    outside = caller.write("outside/secret", "mine").parent
    layer, message = hostile_layers(outside)[name]
    assert message.lower() in refusal(caller, oci_layout(caller.folder / "image", [busybox(), layer])).lower()
    assert tree(outside) == {"secret": b"mine"} and (outside / "secret").stat().st_nlink == 1


def test_a_hostile_archive_is_refused_too(caller):
    outside = caller.write("outside/manifest.json", "[]").parent
    for number, entries in enumerate([[symlink("x", outside), file("x/new")], [symlink("manifest.json", outside / "manifest.json")]]):
        assert "leads out" in refusal(caller, caller.write(f"{number}.tar", tar(entries)))
    assert tree(outside) == {"manifest.json": b"[]"}


def test_a_link_to_a_hosts_file_is_replaced_and_not_followed(caller):
    outside = caller.write("outside/secret", "mine").parent
    layers = [[symlink("x", outside / "secret"), symlink("y", outside), symlink("z", outside)],
              [file("x", "image"), folder("y", 0o700), file("z/.wh..wh..opq"), file("z/.wh.secret")]]
    assert shows(caller, layers, "cat /x") == "image"
    assert tree(outside) == {"secret": b"mine"} and outside.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("size, message", [(1 << 40, "larger than 64G"), (3 << 30, "expands to more than 2G plus 100 times")])
def test_a_huge_file_is_refused_at_its_header(caller, size, message):
    header = entry("bomb", tarfile.REGTYPE, size=size)[0].tobuf(tarfile.GNU_FORMAT)
    assert message in refusal(caller, oci_layout(caller.folder / "image", [header]))
    assert message in refusal(caller, caller.write("image.tar.gz", gzip.compress(header)))


def test_holes_count_towards_the_size(user, tmp_path):
    for name in "ab":
        with open(tmp_path / name, "wb") as sparse:
            sparse.truncate(40 << 30)
    layers = [subprocess.check_output(["tar", "-cS", "-C", tmp_path, name]) for name in "ab"]
    assert "layer 2 of 2: b: the image is larger than 64G" in refusal(user, docker_archive(user.folder / "image.tar", layers))


@pytest.mark.slow
@pytest.mark.parametrize("piece, count, message", [
    (bytes(1 << 20), 4000, "expands to more than"),
    (file("a/.wh.b")[0].tobuf() * 1000, 2001, "more than 2000000 files")], ids=["bytes", "files"])
def test_a_stream_without_end_is_refused(user, piece, count, message):
    assert message in refusal(user, user.write("image.tar.zst", zstd(piece) * count))
