/* The recorder: the process that saves a project before a job and after it. */
#pragma once

#include "output/undo/undo.h"
#include "policy/policy.h"

struct run;

/* Fails unless all that the job can change has been saved. */
int recorder_begin(struct run *run);
/* Once the job has ended. It does nothing if there is no recorder. */
void recorder_end(struct run *run);

/* An undo_project's find_hidden where there is no guard to ask. It makes the scan with which one starts. */
int scan_for_hidden(struct policy *policy, struct undo_project *project, string_list *hidden,
                    struct error *error);
