"""Makes git repositories for a caller, and runs scripts in them inside and outside the sandbox."""
from harness import output_of

GIT_IDENTITY = {"GIT_AUTHOR_NAME": "test", "GIT_AUTHOR_EMAIL": "test@example.test", "GIT_COMMITTER_NAME": "test",
                "GIT_COMMITTER_EMAIL": "test@example.test"}
TREES = [("-C", "."), ("--staged",)]


def outside(caller, script, folder="repo"):
    done = caller.shell("set -e\n" + script, cwd=caller.folder / folder, env=GIT_IDENTITY)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_repository(caller, script, folder="repo"):
    """Runs the script in a new repository, and commits what git does not ignore."""
    outside(caller, f"git init -q -b main {folder}; cd {folder}\n{script}\ngit add -A; git commit -q --allow-empty -m first", ".")
    return caller.folder / folder


def ci(caller, script, *flags, folder="repo"):
    return caller.result("-p", "ci", *flags, "-x", "bash", "-ec", script, cwd=caller.folder / folder)


def inside(caller, script, *flags, folder="repo"):
    return output_of(ci(caller, script, *flags, folder=folder))
