/* Gives each request of a batch its own subfolder of the output folder, named after the request's id. */
#include "frontend/service/request.h"

#include "output/output.h"
#include "util/clock.h"
#include "util/fd.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_NAME = 200 };

int subfolders_open(struct subfolders *subfolders, const struct output_settings *settings,
                    struct error *error)
{
    *subfolders = (struct subfolders){.parent = -1, .path = settings->dir.value};
    if (output_open_destination(
            &(struct output_spec){.folder = settings->dir.value, .folder_origin = settings->dir.origin.place},
            &subfolders->parent, error) < 0)
        return -1;
    /* A folder that changed after the batch started marks a repeated id, so no list of ids is needed. Change
     * times come from the coarse clock, so wait until that clock has passed the start. */
    subfolders->started = read_clock(CLOCK_REALTIME);
    while (subfolders->path && read_clock(CLOCK_REALTIME_COARSE) <= subfolders->started)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    return 0;
}

static void add_percent_encoded(struct buffer *name, const json_t *id)
{
    scoped char *dumped = json_is_string(id) ? NULL : json_dumps(id, JSON_ENCODE_ANY | JSON_COMPACT);
    const char *text = dumped ? dumped : json_string_value(id);
    size_t length = dumped ? strlen(dumped) : json_string_length(id);
    for (size_t i = 0; i < length && name->length < MAX_NAME; i++)
        if (isalnum((unsigned char)text[i]) || text[i] == '_' ||
            (i > 0 && (text[i] == '-' || text[i] == '.')))
            buffer_add(name, text + i, 1);
        else
            buffer_format(name, "%%%02X", (unsigned char)text[i]);
}

/* Makes the folder, or reuses one from before this batch. Fails if this batch has already claimed it. */
static int claim_folder(const struct subfolders *subfolders, const char *name)
{
    struct stat status;
    if (mkdirat(subfolders->parent, name, 0777) == 0)
        return 0;
    if (errno != EEXIST || fstatat(subfolders->parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    errno = EEXIST;
    if (!S_ISDIR(status.st_mode) ||
        status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec > subfolders->started)
        return -1;
    return utimensat(subfolders->parent, name, NULL, AT_SYMLINK_NOFOLLOW);
}

int subfolders_claim(const struct subfolders *subfolders, const json_t *id, uint64_t line,
                     struct buffer *path, struct error *error)
{
    scoped_buffer name = {0};
    if (id && !json_is_null(id))
        add_percent_encoded(&name, id);
    if (!name.length || claim_folder(subfolders, name.data) < 0) {
        buffer_format(&name, "@%" PRIu64, line);
        if (claim_folder(subfolders, name.data) < 0)
            return fail_errno(error, "cannot make the folder %s/%s", subfolders->path, name.data);
    }
    buffer_format(path, "%s/%s", subfolders->path, name.data);
    return 0;
}
