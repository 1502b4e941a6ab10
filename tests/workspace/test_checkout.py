"""--staged gives what a checkout would, and a clean tree is clean to the job's git."""
import pytest

from repository import TREES, ci, inside, make_repository, outside

EACH_TREE = pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
CHANGES = "git diff-index --name-only HEAD; git status --porcelain"
FILES = r"find . -name .git -prune -o ! -type d -printf '%p %y %m %l ' -exec cksum {} \; | sort"
LFS = "git lfs install --local > /dev/null; git lfs track '*.bin' > /dev/null; seq 1000 > a.bin"
KINDS = {
    "eol": "echo '*.txt text eol=crlf' > .gitattributes",
    "autocrlf": "git config core.autocrlf true",
    "core.eol": "git config core.eol crlf; echo '* text=auto' > .gitattributes",
    "info": "echo '*.txt eol=crlf' > .git/info/attributes",
    "global": "echo '*.txt eol=crlf' > ~/rules; git config --global core.attributesFile '~/rules'",
    "ident": "echo '*.txt ident' > .gitattributes",
    "encoding": "echo 'wide working-tree-encoding=UTF-16LE' > .gitattributes; echo é | iconv -f UTF-8 -t UTF-16LE > wide",
    "symlinks": "git add link; git config core.symlinks false",
    "lfs": LFS,
}


@pytest.mark.parametrize("kind", KINDS)
def test_staged_is_a_checkout(user, kind):
    make_repository(user, f"mkdir d; printf '$Id$\\ntwo\\n' > d/a.txt; ln -s d/a.txt link; echo x > run; chmod +x run; {KINDS[kind]}")
    wanted = outside(user, f"umask 022; git ls-files -z | xargs -0 rm; git checkout -q .; {FILES}")
    assert inside(user, f"{CHANGES}; {FILES}", "-C", ".") == inside(user, f"{CHANGES}; {FILES}", "--staged") == wanted
    outside(user, "for file in $(git ls-files); do rm $file; echo other > $file; done")
    assert inside(user, f"{CHANGES}; {FILES}", "--staged") == wanted


def test_submodule_is_converted_by_its_own_rules(caller):
    make_repository(caller, "echo '* eol=crlf' > .gitattributes; echo a > a", "lib")
    make_repository(caller, "git -c protocol.file.allow=always submodule -q add ../lib lib; echo a > a")
    outside(caller, "echo changed > lib/a")
    assert inside(caller, f"{CHANGES}; wc -c < a; wc -c < lib/a", "--staged").split() == ["2", "3"]


@EACH_TREE
@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_sparse_checkout(user, flags, index):
    make_repository(user, "mkdir in out; echo a > in/a; echo b > out/b")
    outside(user, f"git sparse-checkout set --cone {index} in")
    script = f"{CHANGES}; ls; echo more >> in/a; git diff --name-only; git commit -qam edit; git sparse-checkout add out; cat out/b"
    assert inside(user, script, *flags).split() == ["in", "in/a", "b"]


@EACH_TREE
def test_lfs_file_can_be_restored_and_no_other_object_comes(caller, flags):
    make_repository(caller, f"{LFS}; echo SECRET > hidden.bin")
    outside(caller, "echo SECRET2 > slip.bin; git add slip.bin; git rm -qf slip.bin; seq 5 > a.bin; git add a.bin")
    script = """! grep -rs 'SECRE[T]' .git || exit; touch a.bin; git diff --name-only; : > a.bin; git restore a.bin; wc -l < a.bin
                git stash -q; wc -l < a.bin"""
    assert inside(caller, script, *flags, "-s", "mounts.hide=hidden.bin").split() == ["5", "1000"]


def test_pointer_is_never_applied_over_a_file(user):
    repo = make_repository(user, LFS)
    result = ci(user, "git cat-file blob :a.bin > a.bin", "-C", ".", "--apply")
    assert result["exit"] == 123 and "Git LFS pointer" in str(result) and (repo / "a.bin").read_text().endswith("1000\n")


@pytest.mark.parametrize("name, smudge, given",
                         [("upper", "tr a-z A-Z", "TEXT"), ("git-crypt", "tr a-z A-Z", "text"), ("strip", "cat", "text")])
def test_output_of_a_filter_is_given_unless_it_may_be_private(user, name, smudge, given):
    make_repository(user, f"""git config filter.{name}.clean 'tr A-Z a-z'; git config filter.{name}.smudge '{smudge}'
                              echo 'a filter={name}' > .gitattributes; echo TEXT > a; touch -d yesterday a""")
    assert inside(user, f"{CHANGES}; cat a", "--staged") == given
    outside(user, "echo EDIT > a")
    result = ci(user, "cat a", "--staged")
    assert (result["stdout"], "unfiltered" in str(result["warnings"])) == ("text\n", name == "upper")


def test_repository_cannot_name_a_file_of_attributes(user):
    make_repository(user, f"touch a; git config core.attributesFile {user.write('private', 'SECRET')}")
    assert inside(user, "grep -rl 'SECRE[T]' .git || true", "-C", ".") == ""


@EACH_TREE
def test_git_works_without_a_hidden_tracked_file(caller, flags):
    make_repository(caller, "mkdir d; echo SECRET > d/private; echo a > d/a")
    script = f"""{CHANGES}; echo b > d/a; git diff --name-only; git stash -q; git stash pop -q; git add -A; git commit -qm second
                 git reset -q --hard HEAD~; git fsck --no-progress --no-dangling; git gc -q; ls d
                 git ls-tree -r --name-only HEAD@{{1}}
                 git cat-file --batch-all-objects --batch 2> /dev/null | grep -ac 'SECRE[T]' || true"""
    assert inside(caller, script, *flags, "-s", "mounts.hide=private").split() == ["d/a", "a", "d/a", "d/private", "0"]


@EACH_TREE
def test_hidden_name_that_is_given_as_staged_is_clean(user, flags):
    make_repository(user, "echo A=1 > .env; chmod +x .env")
    outside(user, "echo KEY=mine >> .env")
    assert inside(user, f"{CHANGES}; test -x .env; cat .env", *flags) == "A=1"


def test_only_a_file_that_differs_is_rebuilt(caller):
    make_repository(caller, r"""echo '*.out' > .gitignore; echo 'crlf.in eol=crlf' > .gitattributes; printf 'a\r\n' > crlf.in
        echo a | tee same.in touched.in > edited.in; touch -d yesterday *.in
        printf 'all: same.out touched.out edited.out crlf.out\n%%.out: %%.in\n\t@cp $< $@; echo $@\n' > Makefile""")
    outside(caller, "echo b > edited.in; touch -d '1 hour ago' edited.in touched.in; make; touch -d '1 minute ago' *.out")
    assert inside(caller, "make; cat edited.out", "--staged", "--with", "ignored").split() == ["edited.out", "a"]


@pytest.mark.parametrize("part", ["", "/a"])
def test_link_that_differs_is_rebuilt(user, part):
    make_repository(user, f"""mkdir -p $(dirname old{part} new{part}); echo old > old{part}; echo new > new{part}; ln -s old link
                              touch -d yesterday old{part}; echo out > .gitignore; echo 'out: link{part}; cat $< > $@' > Makefile""")
    outside(user, "ln -sfn new link; make -s; touch -d '1 hour ago' out")
    assert inside(user, f"{CHANGES}; make -s; cat out", "--staged", "--with", "ignored") == "old"


def test_bytecode_of_an_unstaged_edit_is_not_used(user):
    make_repository(user, "echo __pycache__ > .gitignore; echo 'print(1)' > m.py")
    outside(user, "echo 'print(2)' > m.py; python3 -m py_compile m.py")
    assert inside(user, "python3 -c 'import m'", "--staged", "--with", "ignored") == "1"


def test_with_ignored_brings_no_secret_and_nothing_else(user):
    make_repository(user, "printf '.env\\nbuild\\n' > .gitignore")
    outside(user, "mkdir build; touch build/a untracked; echo KEY=1 | tee .env > build/.env")
    assert inside(user, "ls -A . build", "--staged", "--with", "ignored").split() == [".:", ".git", ".gitignore", "build", "build:", "a"]


@pytest.mark.slow
def test_autotools_project_builds_as_the_hint_says(user):
    make_repository(user, r"""printf '*\n!*.ac\n!*.am\n!*.c\n!.gitignore\n' > .gitignore; echo 'int main(void) { return 0; }' > t.c
        printf 'AC_INIT([t],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n' > configure.ac
        printf 'bin_PROGRAMS = t\nTESTS = t\n' > Makefile.am; autoreconf -i; ./configure; make""")
    for command in "make", "make check":
        assert "--with ignored" in str(ci(user, command, "--staged")["hints"])
    built = inside(user, "make check", "--staged", "--with", "ignored")
    assert "PASS: t" in built and "gcc" not in built and "config.status" not in built
