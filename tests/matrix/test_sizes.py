"""Each limit on size that the manual states: that much works, and one more is refused in words that name the limit."""
import json
import os

import pytest

from harness import manual_page
from repository import make_repository, outside

pytestmark = pytest.mark.slow


def with_profile(user, text):
    user.write("p.ini", text)
    return user.result("-p", "p.ini", "-t", "60", "-x", "true")


def with_request(user, **fields):
    request = json.dumps({"code": "", **fields})
    return json.loads(user.run("--batch", "-t", "60", "-s", "run.interpreter=/usr/bin/true", input=request).stdout)


def profile_bytes(user, count):
    return with_profile(user, "\n" * count)


def line_bytes(user, count):
    return with_profile(user, "[env]\n" + "A = ".ljust(count, "x") + "\n")


def profile_keys(user, count):
    lines = ["[output]\n", *["allow = *\n"] * (count // 3), "[mounts]\n", *["hide = a\n"] * (count // 3), "[env]\n"]
    return with_profile(user, "".join(lines + [f"V{i} = 1\n" for i in range(count - count // 3 * 2)]))


def list_values(user, count):
    return with_profile(user, "[output]\n" + "allow = *\n" * count)


def cases(user, count):
    return with_request(user, cases=[{}] * count)


def variables(user, count):
    return with_request(user, env={f"V{i}": "" for i in range(count)})


def inputs(user, count):
    """The code is one of them."""
    return with_request(user, files={f"{i // 100}/{i}": "" for i in range(count - 1)})


def folder_depth(user, count):
    user.mkdir("tree" + "/d" * (count - 1))
    return user.result("-i", "tree", "-x", "true")


def changes(user, count):
    make_repository(user, "touch a", "tree")
    return user.sh(f"seq {count} | xargs touch", "-C", "tree", "-s", "output.max_files=256", "--diff", "patch")


def submodules(user, count):
    outside(user, f"""git init -q {count}; cd {count}; git init -q --template= 1; git -C 1 commit -qm first --allow-empty
        for i in $(seq 2 {count}); do cp -rl 1 $i; done
        seq -f "160000 $(git -C 1 rev-parse HEAD) 0\t%g" {count} | git update-index --index-info""", ".")
    return user.result("-p", "ci", "-C", count, "-x", "true")


def steps(user, count):
    session = user.run("--open").stdout.strip()
    results = [user.result("--session", session, "-x", "true") for _ in range(count)]
    user.run("--close", session)
    return results[-1]


LIMITS = [
    (profile_bytes, 1 << 20, "larger than 1", "sbxrun-profile", "A file can have 1 MiB"),
    (line_bytes, 4096, "4096", "sbxrun-profile", "a line 4,096 bytes"),
    (profile_keys, 20_000, "more than 20000 keys", "sbxrun-profile", "20,000 keys"),
    (list_values, 10_000, "more than 10000 values", "sbxrun-profile", "a list 10,000 values"),
    (variables, 10_000, "more than 10000 variables", "sbxrun", "up to 10,000 names"),
    (folder_depth, 128, "more than 128 deep", "sbxrun", "128 folders deep"),
    (changes, 256, "output.max_files", "sbxrun-profile", "*max_files* = 256"),
    (cases, 1000, "more than 1000 cases", "sbxrun", "1 to 1,000 cases"),
    (inputs, 50_000, "more than 50000 inputs", "sbxrun", "50,000 inputs"),
    (submodules, 256, "more than 256 submodules", "sbxrun", "256 submodules"),
    (steps, 50, "session.max_steps", "sbxrun-profile", "*max_steps* = 50"),
]


@pytest.mark.parametrize("run, limit, refusal, page, statement", LIMITS, ids=[row[0].__name__ for row in LIMITS])
def test_stated_limit_is_the_real_one(user, run, limit, refusal, page, statement):
    at, past = run(user, limit), run(user, limit + 1)
    assert at["status"] == "ok", at["message"]
    assert past["status"] in ("error", "output_rejected") and refusal in past["message"], past["message"]
    assert statement in " ".join(manual_page(page).split())


def test_too_many_mounts_are_refused(user):
    """The sandbox's own mounts count too."""
    def run(count):
        return with_profile(user, "[mounts]\n" + "".join(f"read_only = p.ini -> /m/{i}\n" for i in range(count)))

    assert run(800)["status"] == "ok" and "more than 900 mounts" in run(901)["message"]
    assert "900 mounts" in manual_page("sbxrun-profile")


def test_job_is_told_of_the_entries_of_path_that_do_not_fit(user):
    folders = [str(user.write(f"{i}/tools/tool{i}-{j}", "#!/bin/sh\n", 0o755).parent) for i in range(75) for j in range(10)][::10]
    result = user.sh("tool0-0 && tool50-9 && ! command -v tool74-0", env={"PATH": os.pathsep.join(["/usr/bin", *folders])})
    assert result["status"] == "ok" and "it takes too many mounts; shorten PATH" in result["warnings"][0]
    assert "700 mounts" in manual_page("sbxrun-profile")
