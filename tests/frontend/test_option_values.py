"""An option that lacks its value does not take the next option for it."""
import pytest

from harness import output_of, tree


@pytest.mark.parametrize("words", [
    "--diff --apply", "--diff --aply", "--result -q", "-o --overwrite", "--log -t5", "-qo --apply", "--collect --apply", "-i -a",
    "-e --set=a", "-p sh -c --quiet", "--diff --"])
def test_option_is_not_taken_for_a_value(user, words):
    done = user.run("-C", ".", *words.split(), "-x", "true")
    assert done.returncode == 125 and "looks like an option" in done.stderr and tree(user.folder) == {}


def test_the_option_that_was_not_taken_still_counts(user):
    assert "--diff needs FILE" in user.run("-C", ".", "--diff", "--json", "-x", "true").stdout


def test_value_may_start_with_a_dash(user):
    user.write("-data", "given")
    assert output_of(user.result("-i", "-data", "--result=--kept", "-x", "cat", "./-data")) == "given"
    assert (user.folder / "--kept").exists()
    assert output_of(user.python("-print('x').__sizeof__()")) == output_of(user.python("--print('x').__sizeof__()")) == "x"
