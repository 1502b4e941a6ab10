"""Java's stack follows limits.stack, which the JVM would otherwise ignore."""
import pytest

from harness import output_of

RECURSES = """public class Main {
    static long down(long n) { return n == 0 ? 0 : 1 + down(n - 1); }
    public static void main(String[] args) {
        System.out.println(down(1000000));
    }
}"""


@pytest.mark.slow
def test_deep_recursion_passes_within_the_stack(user):
    assert output_of(user.result("-p", "java", "-t", "60", "-c", RECURSES)) == "1000000"
    assert "StackOverflowError" in user.result("-p", "java", "-t", "60", "-s", "limits.stack=1M", "-c", RECURSES)["stderr"]
