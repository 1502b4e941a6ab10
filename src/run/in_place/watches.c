/* Run by the guard, which lives for hours: nothing here may use the arena. */
#include "run/in_place/watches.h"

#include "policy/in_place/scan.h"
#include "policy/secrets/search.h"
#include "util/fd.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/inotify.h>

/* Past this, one scan of everything is cheaper. */
enum { MAX_NOTED = 20000 };

static char *copy_of(const char *text)
{
    return memcpy(resize(NULL, strlen(text) + 1), text, strlen(text) + 1);
}

int watches_add(const struct watches *watches, const char *folder)
{
    return inotify_add_watch(watches->inotify, folder,
                             IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_DELETE |
                                 IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK);
}

void watches_remember(struct watches *watches, int descriptor, const char *folder, bool can_wait)
{
    while (watches->folders.count <= (size_t)descriptor)
        PUSH(watches->folders, (struct watched_folder){0});
    free(watches->folders.items[descriptor].path);
    watches->folders.items[descriptor] = (struct watched_folder){copy_of(folder), can_wait};
}

void watches_note(struct string_set *changed, const char *path)
{
    if (!set_has(changed, path))
        set_add(changed, copy_of(path));
}

void watches_note_all(struct watches *watches)
{
    FOR_EACH (entry, watches->policy->spec.view)
        if (entry->is_guarded)
            watches_note(&watches->urgent, entry->target);
}

void watches_clear(struct string_set *changed)
{
    while (changed->added.count) {
        char *last = (char *)changed->added.items[changed->added.count - 1];
        set_truncate(changed, changed->added.count - 1);
        free(last);
    }
}

/* Nobody closes these after writing, and none can wait. */
static bool is_special(const struct inotify_event *event, const char *path)
{
    struct stat status;
    return event->mask & (IN_CREATE | IN_ATTRIB) && !(event->mask & IN_ISDIR) && lstat(path, &status) == 0 &&
           (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode) || status.st_mode & (S_ISUID | S_ISGID));
}

/* An installer must be able to move and remove what packages ship. */
static bool is_in_dependency(const char *path)
{
    scoped char *names = copy_of(path);
    for (char *rest = names, *name; (name = strsep(&rest, "/"));)
        if (is_dependency_name(name))
            return true;
    return false;
}

/* A file that is still being written is judged by its name alone, and so is a temporary one of the job's. Its
 * content could be that of a tracked file, and a cover would make the rename fail. */
static void note_event(struct watches *watches, const struct inotify_event *event)
{
    struct watched_folder *folder = event->wd >= 0 && (size_t)event->wd < watches->folders.count
                                        ? &watches->folders.items[event->wd]
                                        : NULL;
    if (event->mask & IN_Q_OVERFLOW ||
        watches->urgent.added.count + watches->waiting.added.count > MAX_NOTED) {
        watches_clear(&watches->urgent);
        watches_clear(&watches->waiting);
        watches_note_all(watches);
    }
    if (folder && event->mask & IN_IGNORED) {
        free(folder->path);
        folder->path = NULL;
    }
    if (!folder || !folder->path || !event->len)
        return;
    scoped_buffer path = {0};
    buffer_format(&path, "%s/%s", folder->path, event->name);
    if (strstr(path.data, "/.git/") && ends_with(event->name, ".lock") && !(event->mask & IN_ISDIR))
        return;
    if (is_special(event, path.data)) {
        watches_note(&watches->urgent, path.data);
        return;
    }
    if (event->mask & IN_ATTRIB)
        return;
    bool is_unfinished = !(event->mask & IN_ISDIR) &&
                         (event->mask & (IN_CREATE | IN_MODIFY) ||
                          (watches->writes && job_writes_has_new_name(watches->writes, event->name)));
    if (folder->can_wait &&
        (event->mask & IN_DELETE || (!(event->mask & IN_MOVE) && is_in_dependency(path.data)) ||
         !project_name_is_guarded(watches->policy, path.data)))
        watches_note(&watches->waiting, folder->path);
    else if (is_unfinished && !project_name_is_guarded(watches->policy, path.data))
        watches_note(&watches->waiting, path.data);
    else
        watches_note(&watches->urgent, path.data);
}

void watches_read(struct watches *watches)
{
    static alignas(struct inotify_event) char events[1 << 20];
    /* A job that never stops writing must not keep the scan from starting. */
    for (ssize_t got = sizeof events, reads = 0; got > (ssize_t)sizeof events / 2 && reads < 8; reads++) {
        got = read(watches->inotify, events, sizeof events);
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *event = (const void *)(events + at);
            note_event(watches, event);
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
}
