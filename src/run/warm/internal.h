/* What a template's worker and the jobs' workers share. */
#pragma once

#include "run/lifetime.h"
#include "run/warm/warm.h"
#include "util/sha256.h"

struct offer {
    char failure[512]; /* empty if there is a template */
    char sources[SHA256_HEX + 1];
};

/* They come with an offer that has no failure. OFFER_SPEC is a file with the template's packed spec. */
enum { OFFER_USER_NAMESPACE, OFFER_PID_NAMESPACE, OFFER_REQUESTS, OFFER_SPEC, OFFER_FDS };

/* core/forker/ as a shared object, which the Makefile builds into the binary. */
extern const unsigned char forker_object[];
extern const size_t forker_object_size;

/* Finds the host's id of PID 1's child. Fails unless it has exactly one. */
int find_main_process(const struct sandbox *sandbox, pid_t *pid, struct error *error);
/* Fails if forks of the template would share what one of them could change, or would lack a part of it. */
int check_template(pid_t pid, struct error *error);
/* Fails unless the fork has every wall and ceiling that an exec by PID 1 would have given it. */
int check_fork(const struct sandbox *sandbox, pid_t pid, struct error *error);
