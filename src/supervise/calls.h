/* What seccomp_notify.c shares with the files that each handle one family of reported calls. */
#pragma once

#include "core/filter.h"
#include "supervise/seccomp_notify.h"

#include <linux/seccomp.h>

/* What to do with a call, if it is not to fail with an errno. */
enum answer { ANSWERED = 0, PROCEED = -1, SUCCEED = -2, ANSWERED_LATER = -3 };

size_t read_job(const struct seccomp_notif *call, uint64_t address, void *out, size_t size);

/* path_calls.c */
void record_path(struct seccomp_notify *notify, const struct seccomp_notif *call, int folder,
                 const char *path, bool expects_it);
void on_path_call(struct seccomp_notify *notify, const struct seccomp_notif *call, enum call_meaning meaning);
/* Returns an errno for the job, or an enum answer. */
int on_rename_or_rmdir(struct seccomp_notify *notify, const struct seccomp_notif *call,
                       enum call_meaning meaning);

/* network_calls.c */
void on_address(struct seccomp_notify *notify, const struct seccomp_notif *call, uint64_t at,
                uint64_t length);
void on_message(struct seccomp_notify *notify, const struct seccomp_notif *call);

/* signal_calls.c. Each has the processes traced that a signal could now interrupt in a reported call. */
void on_signal_call(struct seccomp_notify *notify, const struct seccomp_notif *call,
                    enum call_meaning meaning);
void check_terminal_signals(struct seccomp_notify *notify, pid_t thread);
