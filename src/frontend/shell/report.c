/* Chooses what a call of sbxrun-sh says. A command that succeeds is silent unless something was lost, so a
 * routine warning waits for the session's next command that fails, and is given once. */
#include "frontend/shell/internal.h"

#include "frontend/cli/messages.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/units.h"

#include <string.h>
#include <sys/file.h>

/* The record has one of these before each warning, and a NUL after it. */
enum { WAITING = '+', SAID = '-' };

static bool is_recorded(const struct buffer *record, const char *warning)
{
    for (size_t at = 0; at < record->length; at += strlen(record->data + at) + 1)
        if (record->data[at] && same(record->data + at + 1, warning))
            return true;
    return false;
}

/* Returns those that are due. With no record, all are. */
static string_list record_warnings(int file, string_list warnings, bool is_due)
{
    scoped_buffer record = {.limit = MIB};
    string_list due = {0};
    if (file < 0 || flock(file, LOCK_EX) < 0 || buffer_read(&record, file) < 0)
        return is_due ? warnings : due;
    FOR_EACH (warning, warnings)
        if (!is_recorded(&record, *warning))
            buffer_add(&record, arena_format("%c%s", WAITING, *warning), strlen(*warning) + 2);
    for (size_t at = 0; is_due && at < record.length; at += strlen(record.data + at) + 1)
        if (record.data[at] == WAITING) {
            record.data[at] = SAID;
            PUSH(due, arena_string(record.data + at + 1));
        }
    if (lseek(file, 0, SEEK_SET) == 0)
        write_all(file, record.data, record.length);
    return record.overflowed && is_due ? warnings : due;
}

void shell_report(const char *project, const struct session *session, struct result *result)
{
    bool has_failed = result->status != STATUS_OK, has_loss = result->lost_data || result->lost_files;
    if (session && !has_loss && (has_failed || result->warnings.count)) {
        scoped_fd file = project_session_open_notes(project, session);
        result->warnings = record_warnings(file, result->warnings, has_failed);
    }
    bool names_option = false;
    FOR_EACH (hint, result->hints)
        names_option |= strstr(*hint, " -") != NULL;
    if (names_option)
        PUSH(result->hints,
             "sbxrun-sh takes none of sbxrun's options; put such a setting in "
             "~/.config/sbxrun/profiles/dev.ini, with extends = dev, or in your SBXRUN_PROFILE");
    /* The verdict has said so already. */
    result->state_lost = false;
    say_result(result, has_failed ? SAY_ALL : SAY_LOSSES);
}
