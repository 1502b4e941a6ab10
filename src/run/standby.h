/* A sandbox whose interpreter has started and has imported run.preload, before there is a job for it. */
#pragma once

#include "policy/request.h"
#include "result/result.h"
#include "util/sha256.h"

struct standby;

/* Whether the profile can have standbys, if it asks for them. */
int standby_check(const struct profile *profile, struct error *error);
/* `blank` is the request with no code. Returns once `orders` can be read, or the wait is cancelled. */
struct standby *standby_await(const struct request *blank, int orders);
/* Runs the request in the standby if that is still as good as a fresh sandbox, and else in a fresh one. With
 * no request, only destroys the standby. */
void standby_run(struct standby *standby, const struct request *request, struct result *result);

/* The steps that warm starts share. */
struct run;
struct lifetime;
/* A run whose interpreter is held back by the request's loader. */
struct run *standby_new_run(const struct lifetime *lifetime, struct request *request, struct result *result);
/* Changes when one of the caller's files does, of which a sandbox may have held a copy for hours. */
void standby_fingerprint(const struct request *request, char digest[SHA256_HEX + 1]);
/* Whether the job's command is the one that was started, with that many more words. */
bool standby_has_command(const struct job_spec *started, const struct job_spec *job, size_t own_args);
/* Has the loader import the modules. Returns what failed, or NULL. */
const char *standby_preload(struct run *run);
/* Fills the job file, and sends the words to the loader. */
bool standby_hand_over(struct run *run, struct bytes code, const string_list *words);
/* Logs the start, lets the loader go on, and watches the job to its end. */
int standby_start_job(struct run *run);
