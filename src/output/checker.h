/* The confined process that parses a job's files. It can read one pipe, write another, and exit. */
#pragma once

#include "output/formats.h"

#include <sys/types.h>

struct checker {
    pid_t pid;
    int to, from;
};

int checker_start(struct checker *checker, uint64_t total_bytes);
/* For each file: begin, add all `size` bytes, end. */
int checker_begin(const struct checker *checker, uint64_t size);
int checker_add(const struct checker *checker, const char *bytes, size_t length);
int checker_end(const struct checker *checker, struct findings *findings);
void checker_stop(struct checker *checker);
