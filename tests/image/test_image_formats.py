"""Each way to save an image is read, and its digests are checked."""
import gzip
import json
import os
import shutil
import subprocess

import pytest

from harness import output_of
from images import (ARCHITECTURE, add_blob, add_manifest, busybox, configuration, debian, digest, docker_archive, file, in_image,
                    oci_layout, refusal, symlink, tar, write_index, zstd)

LAYERS = [busybox(), [file("a/old"), file("a/name", "one")], [file("a/.wh.old")]]
SETTINGS = {"env": ["PATH=/bin", "A=b=c", "no value", "=x"], "workdir": "a/../a/"}


def assert_is_the_image(caller, image):
    assert output_of(in_image(caller, image, 'echo "$A" "$PWD" *')) == "b=c /a name"


def tool(*words, **options):
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is missing; run make setup")
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, **options)


def open_to_all(folder):
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)


def named(layers, architecture=ARCHITECTURE, **platform):
    return lambda path: {**add_manifest(path, layers, architecture=architecture, **SETTINGS),
                         "platform": {"os": "linux", "architecture": architecture, **platform}}


@pytest.mark.parametrize("form, flags", [
    ("oci", []), ("oci", ["--dest-compress-format", "zstd"]), ("oci-archive", []), ("docker-archive", []), ("dir", []),
    ("dir", ["--format", "v2s2"]), ("dir", ["--dest-decompress"])])
def test_what_skopeo_writes(caller, form, flags):
    source = docker_archive(caller.folder / "source.tar", LAYERS, **SETTINGS)
    tool("skopeo", "copy", *flags, f"docker-archive:{source}", f"{form}:{caller.folder}/image")
    open_to_all(caller.folder / "image")
    assert_is_the_image(caller, caller.folder / "image")


def test_what_umoci_writes(user):
    user.write("more/name", "two")
    image = oci_layout(user.folder / "image", LAYERS[:2], **SETTINGS)
    write_index(image, [{**add_manifest(image, LAYERS[:2], **SETTINGS), "annotations": {"org.opencontainers.image.ref.name": "x"}}])
    for words in ["--opaque", "more", "/a"], ["more", "/b"], ["--whiteout", "/b"]:
        tool("umoci", "insert", "--rootless", "--image", "image:x", *words, cwd=user.folder)
    open_to_all(image)
    assert output_of(in_image(user, image, "test ! -e /b && cat /a/*")) == "two"


@pytest.mark.slow
def test_what_podman_writes(root, tmp_path):
    podman = ["podman", "--root", tmp_path / "store", "--runroot", root.folder / "run", "--tmpdir", root.folder / "tmp",
              "--storage-driver", "vfs", "--events-backend", "none", "--cgroup-manager", "cgroupfs"]
    tool(*podman, "load", "-q", "-i", docker_archive(root.folder / "source.tar", LAYERS, **SETTINGS))
    for form in "docker-archive", "oci-archive", "oci-dir", "docker-dir":
        tool(*podman, "save", "-q", "--format", form, "-o", root.folder / form, "test:latest")
        assert_is_the_image(root, root.folder / form)


@pytest.mark.slow
def test_debian_has_the_files_that_umoci_unpacks(root):
    for form in "docker.tar", "oci":
        assert output_of(in_image(root, debian(form), "cut -d. -f1 /etc/debian_version")) == "13"
    tool("umoci", "raw", "unpack", "--image", f"{debian()}:13", root.folder / "expected")
    ours, = root.folder.glob(".cache/sbxrun/images/*/root")
    tool("diff", "-r", "--no-dereference", "-x", "dev", ours, root.folder / "expected")


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd])
def test_what_docker_writes_has_one_digest(user, compress):
    config = configuration(LAYERS, **SETTINGS)
    layout = user.folder / "layout"
    manifest = add_manifest(layout, LAYERS, compress=compress, config=config)
    write_index(layout, [{**manifest, "annotations": {"io.containerd.image.name": tag}} for tag in ("a:1", "a:2")])
    (layout / "manifest.json").write_text("[]")
    new = user.write("new.tar", compress(subprocess.check_output(["tar", "-c", "-C", layout, "."])))
    old = user.write("old.tar", compress(docker_archive(user.folder / "plain.tar", LAYERS, config).read_bytes()))
    for image in layout, new, old:
        assert_is_the_image(user, image)
    assert os.listdir(user.folder / ".cache/sbxrun/images") == [digest(config)[7:]]


def test_docker_may_leave_an_image_out_of_its_index(user):
    layout = docker_archive(user.folder / "image.tar", LAYERS, **SETTINGS)
    user.write("index.json", '{"schemaVersion": 2, "manifests": null}')
    tool("tar", "-rf", layout, "-C", user.folder, "index.json")
    assert_is_the_image(user, layout)


def test_docker_links_a_repeated_layer(user):
    config = configuration([busybox()] * 2)
    archive = tar([file("1/layer.tar", busybox()), symlink("2/layer.tar", "../1/layer.tar"), file(digest(config), config),
                   file("manifest.json", json.dumps([{"Config": digest(config), "Layers": ["1/layer.tar", "2/layer.tar"]}]))])
    assert output_of(in_image(user, user.write("image.tar", archive), "echo a")) == "a"


def test_an_index_gives_this_processors_image(user):
    path = user.folder / "image"
    absent = {"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest(b"absent"), "size": 1}
    manifests = [named([[file("x")]], variant="v3")(path), named(LAYERS)(path), named([[file("y")]], "s390x")(path)]
    attestation = {**absent, "platform": {"os": "unknown", "architecture": "unknown"}}
    signature = add_manifest(path, [b"signed"], config=b"{}")
    write_index(path, [add_blob(path, {"schemaVersion": 2, "manifests": manifests}, "index.v1+json")])
    tool("skopeo", "copy", "--all", f"oci:{path}", f"dir:{user.folder}/dir")
    assert_is_the_image(user, user.folder / "dir")
    manifests += [attestation, {**absent, "platform": {"os": "linux", "architecture": "riscv64"}}]
    assert_is_the_image(user, write_index(path, [signature, add_blob(path, {"manifests": manifests}, "index.v1+json")]))
    assert_is_the_image(user, write_index(path, [named(LAYERS, variant="v3")(path)]))


def test_another_processor_or_several_images_are_named(user):
    path = user.folder / "image"
    other = f"it is for linux/s390x, and this host is linux/{ARCHITECTURE}"
    assert other in refusal(user, docker_archive(user.folder / "image.tar", [], architecture="s390x"))
    assert other in refusal(user, write_index(path, [named([], "s390x")(path)]))
    unsaved = {"digest": digest(b"absent"), "platform": {"os": "linux", "architecture": ARCHITECTURE}}
    assert other in refusal(user, write_index(path, [unsaved, named([], "s390x")(path)]))
    assert "several images" in refusal(user, write_index(path, [add_manifest(path, [[file(name)]]) for name in "ab"]))


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("change", [lambda old: old + b"\n", lambda old: old[:-9], lambda old: old[:40] + b"!" + old[41:]])
def test_a_change_to_any_blob_is_refused(user, is_cached, change):
    layers = [[file("a", "one")], [file("b", "two")]]
    image = oci_layout(user.folder / "image", layers)
    if is_cached:
        in_image(user, image, "")
    for blob in (image / "blobs/sha256").iterdir():
        good = blob.read_bytes()
        blob.write_bytes(change(good))
        assert "does not match its digest" in user.run("--root", image, "-x", "sh").stderr
        blob.write_bytes(good)
    assert len(os.listdir(user.folder / ".cache/sbxrun/images")) == is_cached


@pytest.mark.parametrize("write", [oci_layout, docker_archive])
def test_layers_must_be_those_of_the_configuration(caller, write):
    config = configuration([[file("a", "one")]])
    assert "layer 1 of 1: it does not match its digest" in refusal(caller, write(caller.folder / "a", [[file("a", "two")]], config=config))
    assert "number of layers" in refusal(caller, write(caller.folder / "b", [], config=config))


def test_dockers_configuration_must_match_its_name(user):
    archive = docker_archive(user.folder / "image.tar", [], env=["A=one"])
    assert "does not match its digest" in refusal(user, user.write(archive, archive.read_bytes().replace(b"A=one", b"A=two")))


@pytest.mark.parametrize("entries, message", [
    (b"", "no index.json or manifest.json"),
    (b"text\n" * 200, "is no tar file"),
    ([file("etc/passwd")], "give the folder"),
    ([file("index.json", "\x1b[")], "index.json is not JSON"),
    ([file("index.json", "[" * 100000)], "index.json is not JSON"),
    ([file("index.json", " " * (5 << 20))], "larger than 4M"),
    ([file("index.json", '{"manifests": 1}')], "lists no image"),
    ([file("index.json", '{"manifests": [{"digest": "sha256:../\\u001b"}]}')], r"'sha256:../\x1b' is not a SHA-256 digest"),
    ([file("manifest.json", '[{"Config": "../seal"}]')], "leads out"),
    ([file("manifest.json", '[{"Config": "."}]')], "not a regular file"),
    ([file("manifest.json", json.dumps([{"Config": "c"}] * 100)), file("c", "{}")], "more than 64 manifests"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_is_no_image_is_named(user, entries, message):
    assert message.lower() in refusal(user, user.write("image.tar", tar(entries))).lower()


def test_limits_of_a_configuration(user):
    assert "more than 256 layers" in refusal(user, oci_layout(user.folder / "a", [b""] * 257))
    assert "more than 1024 variables" in refusal(user, oci_layout(user.folder / "b", [], env=["A=b"] * 1025))


def test_a_pipe_is_refused_without_waiting(user):
    os.mkfifo(user.folder / "pipe")
    assert "save it to a file" in refusal(user, user.folder / "pipe")
    image = oci_layout(user.folder / "image", [])
    (user.folder / "pipe").rename(image / "index.json")
    assert "not a regular file" in refusal(user, image)
