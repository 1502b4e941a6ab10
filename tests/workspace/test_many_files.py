"""A tree that is large enough to be copied on several threads."""
import pytest

from repository import TREES, ci, inside, make_repository, outside

FILL = """mkdir -p flat d{1..40}/sub; for path in flat/{1..300} d{1..40}/{a,sub/b,z}; do echo $path > $path; done
          chmod +x d*/a; ln -s a d7/link; seq 100000 > d9/long; touch -d yesterday d*/z"""
LIST = r"""find . -name .git -prune -o -type f -printf '%P %m %T@\n' -o -type l -printf '%P %l\n' | sort
           find . -name .git -prune -o -type f -exec md5sum {} + | sort; find . ! -user $(id -u); git status -s"""


@pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
def test_every_file_arrives_as_it_is_and_belongs_to_the_job(caller, flags):
    make_repository(caller, "umask 022; " + FILL)
    assert inside(caller, LIST, *flags) == outside(caller, LIST)


@pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
def test_one_core_gives_the_same(user, flags):
    make_repository(user, "umask 022; " + FILL)
    first_core = "$(taskset -cp $$ | grep -o '[0-9]*$')"
    (user.folder / "list").write_text(LIST)
    assert outside(user, f'taskset -c {first_core} {user.binary} -p ci {" ".join(flags)} -x bash -c "$(< ../list)"') == outside(user, LIST)


@pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
def test_input_limit_is_exact(user, flags):
    make_repository(user, "for n in {1..512}; do printf %1024d $n > $n; done")
    results = [ci(user, "ls | wc -l", *flags, "-s", "workdir.git=no", "-s", f"limits.input={size}") for size in ("512K", "524287B")]
    assert results[0]["stdout"] == "512\n"
    assert (results[1]["exit"], results[1]["stdout"]) == (125, "") and "limits.input" in results[1]["message"]


def test_file_that_cannot_be_read_stops_the_run(user):
    make_repository(user, FILL)
    outside(user, "chmod 0 d20/sub/b")
    result = ci(user, "echo ran", "-C", ".")
    assert (result["exit"], result["stdout"]) == (125, "") and "cannot read d20/sub/b: Permission denied" in result["message"]
