"""Downloads Debian packages with an apt state of its own. Nothing is installed, and the machine's apt state is not touched."""
import re
import shutil
import subprocess
from pathlib import Path


class SetupError(Exception):
    pass


def output_of(*command, **options):
    done = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        raise SetupError(f"{command[0]} exited {done.returncode}:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def unpack_tarball(tarball, folder):
    folder.mkdir(parents=True, exist_ok=True)
    output_of("tar", "--extract", "--no-same-owner", "--strip-components=1", "--file", tarball, "--directory", folder)


class Debian:
    def __init__(self, folder):
        self.folder, self.updated = folder, False

    def _update(self):
        """Takes the machine's list of mirrors, and asks each for source packages too."""
        state = self.folder / "apt"
        shutil.rmtree(state / "sources", ignore_errors=True)
        for name in "lists/partial", "cache/archives/partial", "sources":
            (state / name).mkdir(parents=True, exist_ok=True)
        for path in [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]:
            if path.suffix in (".list", ".sources"):
                text = re.sub(r"(?m)^Types:.*$", "Types: deb deb-src", path.read_text())
                (state / "sources" / path.name).write_text(re.sub(r"(?m)^deb (.*)$", r"deb \1\ndeb-src \1", text))
        (state / "status").touch()
        (state / "apt.conf").write_text(
            f'Dir::State::lists "{state}/lists";\nDir::State::status "{state}/status";\nDir::Cache "{state}/cache";\n'
            f'Dir::Etc::sourcelist "/dev/null";\nDir::Etc::sourceparts "{state}/sources";\n'
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
        self.updated = True
        self._apt("apt-get", "update")

    def _apt(self, program, *args, **options):
        if not self.updated:
            self._update()
        return output_of(program, "-c", self.folder / "apt/apt.conf", "-q", *args, **options)

    def _download(self, pattern, *args):
        if not any(self.folder.glob(pattern)):
            # A download that was interrupted must not look like a whole one.
            partial = self.folder / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            self._apt("apt-get", *args, cwd=partial)
            for path in partial.iterdir():
                path.rename(self.folder / path.name)
        for path in self.folder.glob(pattern):
            return path
        raise SetupError(f"apt did not deliver {pattern}. The versions are those of Debian 12.")

    def upstream_tarball(self, package, version):
        """The release as its authors made it, without Debian's patches."""
        return self._download(f"{package}_{version}.orig.tar.*z", "source", "--download-only", "--tar-only", package)

    def unpack(self, packages, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for package in packages:
            output_of("dpkg-deb", "--extract", self._download(f"{package}_*.deb", "download", package), folder)
        return folder

    def with_dependencies(self, packages, pattern):
        """The packages and all that they depend on, as far as the names match the pattern."""
        found, new = set(), set(packages)
        while new:
            found |= new
            listing = self._apt("apt-cache", "depends", "--important", *new)
            new = {name for name in re.findall(r"Depends: ([^<\s]+)", listing) if re.fullmatch(pattern, name)} - found
        return sorted(found)
