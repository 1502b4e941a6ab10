/* Names the package that has a profile's program, for when it is missing. */
#include "policy/internal.h"

static const struct {
    const char *program, *advice;
} packages[] = {
    {"Rscript", "the package r-base-core"},
    {"bash", "the package bash"},
    {"c++", "the package g++"},
    {"cc", "the package gcc"},
    {"go", "the package golang-go"},
    {"java", "the package default-jdk-headless"},
    {"node", "the package nodejs"},
    {"perl", "the package perl"},
    {"php", "the package php-cli"},
    {"python3", "the package python3"},
    {"ruby", "the package ruby"},
    {"rustc", "the package rustc, or rustup"},
    {"sqlite3", "the package sqlite3"},
    {"uv", "the Python package uv, as with pipx install uv"},
};

const char *package_of(const char *program)
{
    for (size_t i = 0; i < LENGTH(packages); i++)
        if (same(packages[i].program, program))
            return packages[i].advice;
    return "it";
}
