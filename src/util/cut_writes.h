/* For a tracer: resumes a write that was cut short only because its thread is traced. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The thread has stopped for this signal. */
void cut_write_on_signal(pid_t thread, int signal);
/* While it is, the thread has to stop at the end of its call. */
bool cut_write_is_resumed(pid_t thread);
/* The thread has stopped at the end of a call. */
void cut_write_on_return(pid_t thread);
/* Before a detach: the first call returns its short count after all. */
void cut_write_cancel(pid_t thread);
void cut_write_forget(pid_t thread);
