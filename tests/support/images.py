"""Builds images. A layer is a list of entries, or the bytes of a tar file."""
import functools
import gzip
import hashlib
import io
import json
import pathlib
import platform
import subprocess
import tarfile

import pytest

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
DEBIAN = pathlib.Path("/usr/local/share/sbxrun/debian-13")
MTIME = 1_600_000_000
OCI = "application/vnd.oci.image."


def entry(name, kind, mode=0o644, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.size, info.mtime = kind, mode, len(content), MTIME
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def file(name, content=b"", mode=0o644):
    return entry(name, tarfile.REGTYPE, mode, content.encode() if isinstance(content, str) else content)


def folder(name, mode=0o755):
    return entry(name, tarfile.DIRTYPE, mode)


def symlink(name, target):
    return entry(name, tarfile.SYMTYPE, 0o777, linkname=str(target))


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=str(target))


def tar(layer, format=tarfile.PAX_FORMAT):
    if isinstance(layer, bytes):
        return layer
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=format) as archive:
        for info, content in layer:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


@functools.cache
def busybox():
    """A layer with a static BusyBox in /bin, and no C library."""
    names = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
    return tar([folder("bin"), folder("etc"), folder("tmp", 0o1777),
                file("bin/busybox", pathlib.Path("/bin/busybox").read_bytes(), 0o755),
                *(symlink(f"bin/{name}", "busybox") for name in names if name != "busybox")])


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def configuration(layers, env=("PATH=/bin",), workdir="", architecture=ARCHITECTURE, **more):
    """The image's digest is that of these bytes. `more` has other settings, such as User."""
    return json.dumps({"architecture": architecture, "os": "linux", "config": {"Env": env, "WorkingDir": workdir, **more},
                       "rootfs": {"type": "layers", "diff_ids": [digest(tar(layer)) for layer in layers]}}).encode()


def add_blob(path, content, kind):
    """Returns its descriptor."""
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    (path / "blobs/sha256" / digest(content)[7:]).write_bytes(content)
    return {"mediaType": OCI + kind, "digest": digest(content), "size": len(content)}


def add_manifest(path, layers, compress=functools.partial(gzip.compress, compresslevel=1, mtime=0), config=None, **settings):
    return add_blob(path, {"schemaVersion": 2,
                           "config": add_blob(path, config or configuration(layers, **settings), "config.v1+json"),
                           "layers": [add_blob(path, compress(tar(layer)), "layer.v1.tar+gzip") for layer in layers]},
                    "manifest.v1+json")


def write_index(path, manifests):
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    return path


def oci_layout(path, layers, **settings):
    return write_index(path, [add_manifest(path, layers, **settings)])


def docker_archive(path, layers, config=None, **settings):
    """As `docker save` wrote it before version 25."""
    config = config or configuration(layers, **settings)
    manifest = {"Config": digest(config)[7:] + ".json", "RepoTags": ["test:latest"],
                "Layers": [f"{number}/layer.tar" for number in range(len(layers))]}
    path.write_bytes(tar([*(file(name, tar(layer)) for name, layer in zip(manifest["Layers"], layers)),
                          file(manifest["Config"], config), file("manifest.json", json.dumps([manifest]))]))
    return path


def busybox_folder(path):
    path.mkdir()
    subprocess.run(["tar", "-xp", "-C", path], input=busybox(), check=True)
    return path


def debian(form="oci"):
    """Debian 13 with Python, pip, pytest, patch and git. The other form is docker.tar."""
    if not DEBIAN.exists():
        pytest.skip("there is no Debian image; `make setup` builds it")
    return DEBIAN / form


def zstd(content):
    return subprocess.check_output(["zstd", "-q"], input=content)


def in_image(caller, image, script):
    return caller.result("--root", image, "-t", "60", "-x", "sh", "-c", script)


def refusal(caller, image):
    """The message for an image that must be refused, and must leave nothing in the cache."""
    done = caller.run("--root", image, "-x", "true")
    assert (done.returncode, list(caller.folder.glob(".cache/sbxrun/images/*"))) == (125, []), done.stderr
    return done.stderr
