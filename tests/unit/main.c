/* Runs all unit tests. `make unit-test` builds them with sanitizers. */
#include "unit.h"

int main(void)
{
    return test_base() + test_parsers() + test_network() + test_spec() != 0;
}
