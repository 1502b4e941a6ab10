/* The recorder: the process that saves a project before a job and after it. */
#pragma once

#include "core/covers.h"
#include "output/undo/undo.h"

struct run;

/* Fails unless all that the job can change has been saved. */
int recorder_begin(struct run *run);
/* Once the job has ended. It does nothing if there is no recorder. */
void recorder_end(struct run *run);

/* What the covers tell an undo_project's find_hidden. */
void covers_to_hidden(const cover_list *covers, struct undo_project *project, string_list *hidden);
