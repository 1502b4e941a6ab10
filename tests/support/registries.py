"""Package registries made of files, for a test's server to serve."""
import hashlib
import io
import json
import tarfile
import zipfile


def add_wheel(folder, name, version="1.0"):
    """A PEP 503 index in simple/. The package has a command of its own name, and a manual page."""
    (folder / "simple" / name).mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {f"{name}/__init__.py": f"version = '{version}'\ndef main(): print('{name}', version)",
             f"{name}-{version}.data/data/share/man/{name}.1": "",
             f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
             f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
             f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n"}
    path = folder / "simple" / name / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in {**files, f"{info}/RECORD": "".join(f"{member},,\n" for member in files)}.items():
            wheel.writestr(member, text)
    return path


def add_npm_package(folder, url, name, **fields):
    manifest = {"name": name, "version": "1.0.0", **fields}
    with tarfile.open(folder / f"{name}.tgz", "w:gz") as package:
        for path, text in {"package.json": json.dumps(manifest), "index.js": f"console.log('{name}')"}.items():
            (member := tarfile.TarInfo(f"package/{path}")).size = len(text)
            package.addfile(member, io.BytesIO(text.encode()))
    manifest["dist"] = {"tarball": f"{url}/{name}.tgz", "shasum": hashlib.sha1((folder / f"{name}.tgz").read_bytes()).hexdigest()}
    (folder / name).write_text(json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}))


def add_maven_artifact(folder):
    """example:tiny:1, which is only a POM."""
    (folder / "example/tiny/1").mkdir(parents=True)
    pom = (b"<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>tiny</artifactId>"
           b"<version>1</version><packaging>pom</packaging></project>")
    (folder / "example/tiny/1/tiny-1.pom").write_bytes(pom)
    (folder / "example/tiny/1/tiny-1.pom.sha1").write_text(hashlib.sha1(pom).hexdigest())
