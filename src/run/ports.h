/* A run's published ports, and the hint for one that is not published. */
#pragma once

#include "backend/backend.h"

struct run;

/* Takes the host's ports, before the job starts. */
int ports_open(struct run *run);
/* Once the run has its supervisor. */
int ports_serve(struct run *run);
/* The same for a step, whose ports another supervisor serves. It takes `notices`, which may be -1. */
void ports_follow(struct run *run, const struct job_loopback *loopback, int notices);
/* The socket from which a step reads what `auto` has done, or -1. */
int ports_notices(const struct run *run);
const char *ports_hint(const struct run *run);
void ports_close(struct run *run);
