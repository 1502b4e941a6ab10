#include "unit.h"

int main(void)
{
    return test_base() + test_parsers() != 0;
}
