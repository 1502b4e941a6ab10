"""Gets a project's source, lays out its toolchain as the usual installer does, and installs its dependencies.

Node's dependencies come from the npm registry. All others are Debian's packages, repacked so that pip, uv, go and cargo
install them as they would a download.
"""
import contextlib
import email
import functools
import hashlib
import http.server
import json
import os
import re
import shutil
import tarfile
import threading
import tomllib
import zipfile
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

from debian import SetupError, output_of, unpack_tarball

PYTHON = "/usr/bin/python3"
DIST_PACKAGES = "usr/lib/python3/dist-packages"
PYTHON_IGNORED = [".venv/", "__pycache__/", "*.egg-info/", "build/", "*.so"]
GO_VERSION = "1.19"


def program(name):
    if not (path := shutil.which(name)):
        raise SetupError(f"{name} is not on PATH")
    return Path(path)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


class Setup:
    def __init__(self, project, account, debian, scratch):
        self.project, self.account, self.debian, self.scratch = project, account, debian, scratch
        self.home, self.tree, self.do = account.home, account.tree, account.do

    def commit(self, *ignored):
        self.account.commit(f"v{self.project.version}", ignored)

    # Sources

    def from_source_package(self, package):
        unpack_tarball(self.debian.upstream_tarball(package, self.project.version), self.tree)

    def from_binary_package(self, package, path, to="."):
        """For a package that holds the project's source with its tests."""
        root = self.debian.unpack([package], self.scratch / "source")
        if not any(self.debian.folder.glob(f"{package}_{self.project.version}-*.deb")):
            raise SetupError(f"{package} is not version {self.project.version}. The versions are those of Debian 12.")
        shutil.copytree(root / path, self.tree / to, dirs_exist_ok=True)

    def from_npm(self, package, version=None, to="."):
        name = output_of(program("npm"), "pack", "--silent", f"{package}@{version or self.project.version}", cwd=self.scratch)
        unpack_tarball(self.scratch / name.strip(), self.tree / to)

    def use_lfs(self, *patterns):
        self.do("git", "init", "--quiet", "--initial-branch=main")
        self.do("git", "lfs", "install")
        self.do("git", "lfs", "track", *patterns)

    # Python

    def wheels(self, packages):
        names = self.debian.with_dependencies(packages, r"python3-(?!distutils|lib2to3|minimal|pkg-resources).*")
        roots = [self.debian.unpack([name], self.scratch / name) / DIST_PACKAGES for name in names]
        return [make_wheel(root, self.scratch) for root in roots if any(root.glob("*-info"))]

    def venv(self, *packages, editable):
        """python -m venv .venv && . .venv/bin/activate && pip install ..."""
        self.commit(*PYTHON_IGNORED)
        self.do(PYTHON, "-m", "venv", ".venv")
        self.account.env["VIRTUAL_ENV"] = str(self.tree / ".venv")
        self.account.prepend_path(self.tree / ".venv/bin")
        self.do("pip", "install", "--no-index", "--no-deps", *self.wheels(["python3-wheel", *packages]))
        self.do("pip", "install", "--no-index", "--no-deps", "--no-build-isolation", *["--editable"] * editable, ".")

    def uv(self, *packages):
        """uv venv && uv pip install ... The venv is not activated, since `uv run` finds it."""
        uv = shutil.which("uv") or self.debian.folder / "uv/bin/uv"
        if not os.path.exists(uv):
            if not shutil.which("micromamba"):
                raise SetupError("neither uv nor micromamba is on PATH")
            output_of("micromamba", "create", "-y", "-p", self.debian.folder / "uv", "-c", "conda-forge", "uv")
        (self.home / ".local/bin").mkdir(parents=True)
        shutil.copy(uv, self.home / ".local/bin")
        self.account.prepend_path(self.home / ".local/bin")
        self.commit(*PYTHON_IGNORED)
        self.do("uv", "venv", "--python", PYTHON)
        self.do("uv", "pip", "install", "--no-index", "--no-deps", *self.wheels(packages))

    # Node

    def nvm(self):
        """nvm install. Returns the registry that the caller's npm uses."""
        node = output_of(program("node"), "--print", "process.execPath").strip()
        version = output_of(node, "--version").strip()
        prefix = self.home / ".nvm/versions/node" / version
        (prefix / "bin").mkdir(parents=True)
        shutil.copy(node, prefix / "bin/node")
        shutil.copytree(program("npm").resolve().parent.parent, prefix / "lib/node_modules/npm")
        for name in "npm", "npx":
            (prefix / "bin" / name).symlink_to(f"../lib/node_modules/npm/bin/{name}-cli.js")
        (self.home / ".nvm/alias").mkdir()
        (self.home / ".nvm/alias/default").write_text(version + "\n")
        self.account.env.update(NVM_DIR=str(self.home / ".nvm"), NVM_BIN=str(prefix / "bin"), NVM_INC=str(prefix / "include/node"))
        self.account.prepend_path(prefix / "bin")
        return output_of("npm", "config", "get", "registry").strip()

    def npm(self, *flags):
        registry = self.nvm()
        self.commit("node_modules/", "package-lock.json", ".nyc_output/", "coverage/")
        self.do("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", *flags, npm_config_registry=registry)

    def set_manifest(self, folder, **fields):
        path = self.tree / folder / "package.json"
        path.write_text(json.dumps({**(json.loads(path.read_text()) if path.exists() else {}), **fields}, indent=2) + "\n")

    def pnpm(self, version):
        """npm install --global pnpm && pnpm install, for a workspace of what is in packages/."""
        registry = self.nvm()
        self.do("npm", "install", "--global", f"pnpm@{version}", npm_config_registry=registry)
        # From pnpm 11 on, a run checks the installation by default. That release needs Node 22.
        (self.tree / "pnpm-workspace.yaml").write_text("packages:\n  - packages/*\nverifyDepsBeforeRun: install\n")
        self.do("pnpm", "install", "--ignore-scripts", "--registry", registry)
        self.commit("node_modules/")

    def yarn(self, version):
        """yarn install, with Yarn's defaults: Plug'n'Play, and the packages in a cache in the home folder."""
        registry = self.nvm().rstrip("/")
        self.do("npm", "install", "--global", f"@yarnpkg/cli-dist@{version}", npm_config_registry=registry)
        (self.tree / "yarn.lock").touch()
        proxies = {f"YARN_{name.upper()}": os.environ[name] for name in ("http_proxy", "https_proxy") if name in os.environ}
        self.do("yarn", "install", YARN_NPM_REGISTRY_SERVER=registry, YARN_UNSAFE_HTTP_WHITELIST=urlsplit(registry).hostname,
                YARN_ENABLE_TELEMETRY="0", **proxies)
        self.commit(".yarn/", ".pnp.*")

    # Go

    def go(self, modules):
        """A Go release in ~/sdk, and `go get`. `modules` maps each module that the project needs to a Debian package and a version."""
        root = self.debian.unpack([f"golang-{GO_VERSION}-go", f"golang-{GO_VERSION}-src"], self.scratch / "go")
        goroot = self.home / f"sdk/go{GO_VERSION}"
        shutil.copytree(root / f"usr/lib/go-{GO_VERSION}", goroot)
        self.account.prepend_path(goroot / "bin")
        for module, (package, version) in modules.items():
            source = self.debian.unpack([package], self.scratch / package) / "usr/share/gocode/src" / module
            make_go_module(source, module, version, self.scratch / "proxy")
        if modules:
            # The repacked modules have other checksums.
            (self.tree / "go.sum").unlink()
            wanted = [f"{module}@{version}" for module, (_, version) in modules.items()]
            self.do("go", "get", *wanted, GOPROXY=(self.scratch / "proxy").as_uri(), GOSUMDB="off")
        self.commit()
        self.do("go", "build", "./...", GOPROXY="off")

    # Rust

    def cargo(self, crates, *flags):
        """The caller's toolchain in a rustup home, and `cargo fetch` from a mirror that the project's own settings name."""
        rustup = program("rustup")
        toolchain = Path(output_of(rustup, "which", "rustc").strip()).parent.parent
        shutil.copytree(toolchain, self.home / ".rustup/toolchains" / toolchain.name, symlinks=True,
                        ignore=lambda folder, names: ["share"] if Path(folder) == toolchain else [])
        binaries = self.home / ".cargo/bin"
        binaries.mkdir(parents=True)
        shutil.copy(rustup, binaries)
        for name in "cargo", "rustc", "rustdoc":
            (binaries / name).symlink_to("rustup")
        self.account.prepend_path(binaries)
        (self.home / ".rustup/settings.toml").write_text(f'version = "12"\ndefault_toolchain = "{toolchain.name}"\n\n[overrides]\n')
        mirror = self.scratch / "mirror"
        for source in self.debian.unpack(crates, self.scratch / "crates").glob("usr/share/cargo/registry/*"):
            make_crate(source, mirror)
        with serving(mirror) as url:
            (mirror / "config.json").write_text(json.dumps({"dl": url + "/{crate}-{version}.crate"}))
            (self.tree / ".cargo").mkdir()
            (self.tree / ".cargo/config.toml").write_text(
                f'[source.crates-io]\nreplace-with = "mirror"\n\n[source.mirror]\nregistry = "sparse+{url}/"\n')
            self.do("cargo", "fetch", no_proxy="127.0.0.1")
        # Tracked, as Cargo now advises: without it a build asks the registry.
        self.do("sed", "-i", "/Cargo.lock/d", ".gitignore")
        self.commit("target/")
        self.do("cargo", "test", "--no-run", *flags)

    # C

    def cmake(self, *options, target="all"):
        self.commit("build/")
        self.do("cmake", "-S", ".", "-B", "build", *options)
        self.do("cmake", "--build", "build", "--target", target)

    def autotools(self):
        """autoreconf && ./configure && make check, in the tree. Git ignores all that those make."""
        self.commit()
        self.do("autoreconf", "--install", "--force")
        self.do("./configure")
        self.do("make", "check")
        self.do("sh", "-c", "git ls-files --others --exclude-standard | sed s,^,/, > .git/info/exclude")

    # Java

    def maven(self, *packages):
        """Fills ~/.m2/repository, and changes the versions in the project's POMs to the ones that are there."""
        plugins = ["libmaven-resources-plugin-java", "libmaven-compiler-plugin-java", "libsurefire-java"]
        root = self.debian.unpack(self.debian.with_dependencies([*plugins, *packages], r"lib.*-java|junit\d*"), self.scratch / "java")
        repository = self.home / ".m2/repository"
        for path in files_in(root / "usr/share/maven-repo"):
            copy = repository / path.relative_to(root / "usr/share/maven-repo")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        for pom in self.tree.rglob("pom.xml"):
            adapt_pom(pom, repository)
        self.account.env["JAVA_HOME"] = str(program("javac").resolve().parent.parent)
        self.commit("target/")


def make_wheel(root, folder):
    infos = sorted(root.glob("*-info"))
    metadata = next(path for path in [infos[0], infos[0] / "METADATA", infos[0] / "PKG-INFO"] if path.is_file())
    fields = email.message_from_bytes(metadata.read_bytes())
    stem = f"{re.sub(r'[-.]', '_', fields['Name'])}-{fields['Version']}"
    paths = [path.relative_to(root) for path in files_in(root)]
    files = {str(path): (root / path).read_bytes() for path in paths if root / path.parts[0] not in infos}
    files[f"{stem}.dist-info/METADATA"] = f"Metadata-Version: 2.1\nName: {fields['Name']}\nVersion: {fields['Version']}\n"
    files[f"{stem}.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    if (infos[0] / "entry_points.txt").is_file():
        files[f"{stem}.dist-info/entry_points.txt"] = (infos[0] / "entry_points.txt").read_bytes()
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f'"{name}",,\n' for name in [*files, record])
    wheel = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return wheel


def make_go_module(source, module, version, proxy):
    """Adds a module to a folder that GOPROXY can name. It requires nothing: the project lists all that it needs."""
    folder = proxy / module / "@v"
    folder.mkdir(parents=True)
    go_mod = f"module {module}\n\ngo 1.17\n"
    (folder / "list").write_text(version + "\n")
    (folder / f"{version}.info").write_text(json.dumps({"Version": version}))
    (folder / f"{version}.mod").write_text(go_mod)
    with zipfile.ZipFile(folder / f"{version}.zip", "w") as archive:
        archive.writestr(f"{module}@{version}/go.mod", go_mod)
        for path in files_in(source):
            if path.name != "go.mod":
                archive.writestr(f"{module}@{version}/{path.relative_to(source)}", path.read_bytes())


def make_crate(source, mirror):
    """Adds a crate to a sparse registry. Its name has four letters or more, and its dependencies are all optional."""
    manifest = tomllib.loads((source / "Cargo.toml").read_text())
    name, version = manifest["package"]["name"], manifest["package"]["version"]
    entry = mirror / name[:2] / name[2:4] / name
    entry.parent.mkdir(parents=True, exist_ok=True)
    crate = mirror / f"{name}-{version}.crate"
    with tarfile.open(crate, "w:gz") as archive:
        archive.add(source, f"{name}-{version}")
    dependencies = [{"name": key, "req": value["version"], "features": [], "optional": True, "default_features": True, "kind": "normal"}
                    for key, value in manifest.get("dependencies", {}).items()]
    entry.write_text(json.dumps({"name": name, "vers": version, "deps": dependencies, "features": manifest.get("features", {}),
                                 "cksum": hashlib.sha256(crate.read_bytes()).hexdigest(), "yanked": False}) + "\n")


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def adapt_pom(path, repository):
    """Keeps only the plugins that `mvn test` needs, and gives them and the dependencies Debian's versions."""
    pom = ElementTree.parse(path)
    namespace = pom.getroot().tag[1:].partition("}")[0]
    ElementTree.register_namespace("", namespace)

    def set_text(parent, tag, text):
        child = parent.find("{*}" + tag)
        (ElementTree.SubElement(parent, f"{{{namespace}}}{tag}") if child is None else child).text = text

    for plugins in pom.findall("{*}build/{*}plugins"):
        declared = {plugin.findtext("{*}artifactId"): plugin for plugin in plugins}
        plugins.clear()
        for name in "maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin":
            plugin = declared.get(name, ElementTree.Element(f"{{{namespace}}}plugin"))
            set_text(plugin, "artifactId", name)
            set_text(plugin, "version", min(os.listdir(repository / "org/apache/maven/plugins" / name)))
            plugins.append(plugin)
    for dependency in pom.findall(".//{*}dependency"):
        folder = repository / dependency.findtext("{*}groupId").replace(".", "/") / dependency.findtext("{*}artifactId")
        if (folder / "debian").exists():
            set_text(dependency, "version", "debian")
    pom.write(path, encoding="UTF-8", xml_declaration=True)
