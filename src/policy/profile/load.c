/* Finds a profile by name, path or suffix, and loads it on top of the profiles that it extends. */
#include "policy/profile/builtin.h"
#include "policy/profile/reader.h"
#include "policy/profile/values.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { MAX_CHAIN = 32 };

/* Where a bare name is looked up, in order. */
enum search_place { SEARCH_USER, SEARCH_SYSTEM, SEARCH_BUILT_IN, SEARCH_NONE };

/* One profile in a chain of "extends". */
struct layer {
    struct profile_text text;
    const char *identity; /* equal for all paths to one file, to detect loops */
    const char *bare_name;
    enum search_place found_in;
    assignment_list assignments;
};

static const char *search_folder(enum search_place place)
{
    if (place == SEARCH_SYSTEM)
        return "/etc/sbxrun/profiles";
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (config && config[0] == '/')
        return path_join(config, "sbxrun/profiles");
    return home && home[0] == '/' ? path_join(home, ".config/sbxrun/profiles") : NULL;
}

static int read_file(struct layer *layer, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(error, "cannot read the profile %s", path);
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return fail(error, "the profile %s is not a file", path);
    /* Pipes are allowed for -p <(...). buffer_read_file does not hang on one that has no writer. */
    scoped_buffer content = {.limit = PROFILE_MAX_BYTES};
    if (buffer_read_file(&content, AT_FDCWD, path) < 0)
        return errno == EFBIG ? fail(error, "%s:1: the profile is larger than 1 MiB; shorten it", path)
                              : fail_errno(error, "cannot read the profile %s", path);
    if (S_ISFIFO(status.st_mode) && !content.length)
        return fail(error, "the profile %s is a pipe with nothing in it", path);
    const char *folder = path_real(S_ISFIFO(status.st_mode) ? "." : path_parent(path));
    if (!folder)
        return fail_errno(error, "cannot find the folder of %s", path);
    layer->text = (struct profile_text){path, folder, ORIGIN_FILE, arena_bytes(content.data, content.length),
                                        content.length};
    layer->identity = arena_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return 0;
}

static int find_by_name(struct layer *layer, const char *name, enum search_place first, struct error *error)
{
    layer->bare_name = name;
    for (layer->found_in = first; layer->found_in < SEARCH_BUILT_IN; layer->found_in++) {
        const char *folder = search_folder(layer->found_in);
        const char *path = folder ? arena_format("%s/%s.ini", folder, name) : NULL;
        struct stat status;
        if (path && lstat(path, &status) == 0)
            return read_file(layer, path, error);
    }
    for (const struct builtin_file *file = builtin_profiles; file->name; file++)
        if (layer->found_in == SEARCH_BUILT_IN && same(file->name, name)) {
            layer->identity = arena_format("built-in %s.ini", name);
            enum origin_kind kind = same(name, "base") ? ORIGIN_BUILT_IN_BASE : ORIGIN_BUILT_IN;
            layer->text = (struct profile_text){layer->identity, "/", kind, file->text, strlen(file->text)};
            return 0;
        }
    string_list names = profile_names();
    const char *nearest = suggestion(name, &names);
    free(names.items);
    return fail(error, "no profile is named '%s'%s", name, *nearest ? nearest : "; see --list-profiles");
}

/* `child` is the profile that extends this one, or NULL for the command line. */
static int find(struct layer *layer, const char *reference, const struct layer *child, struct error *error)
{
    const struct origin origin = {.folder = child ? child->text.folder : ""};
    const char *path = origin_path(&origin, reference);
    layer->found_in = SEARCH_NONE;
    if (strchr(reference, '/'))
        return read_file(layer, path, error);
    if (ends_with(reference, ".ini")) {
        struct stat status;
        bool is_child = child && same(path_name(child->text.name), reference);
        if (!is_child && lstat(path, &status) == 0)
            return read_file(layer, path, error);
        reference = arena_bytes(reference, strlen(reference) - strlen(".ini"));
    }
    /* A user's own "python" may extend "python". The search then continues at the next place. */
    bool shadows = child && child->bare_name && same(child->bare_name, reference);
    return find_by_name(layer, reference, shadows ? child->found_in + 1 : SEARCH_USER, error);
}

static const struct text_setting *declared_parent(const struct layer *layer)
{
    FOR_EACH (assignment, layer->assignments)
        if (assignment->key->offset == offsetof(struct profile, extends) &&
            *unquote(assignment->setting.value))
            return &assignment->setting;
    return NULL;
}

/* Fills chain[1...] with the ancestors of chain[0], down to the built-in base, and returns the length. */
static int read_chain(struct layer *chain, struct error *error)
{
    for (int length = 1;; length++) {
        struct layer *child = &chain[length - 1];
        if (profile_read(&child->text, &child->assignments, error) < 0)
            return -1;
        if (child->text.kind == ORIGIN_BUILT_IN_BASE)
            return length;
        const struct text_setting *parent = declared_parent(child);
        const char *place = parent ? parent->origin.place : child->text.name;
        const char *reference = parent ? unquote(parent->value) : "base";
        if (length == MAX_CHAIN)
            return fail(error, "%s: extends goes more than %d profiles deep", place, MAX_CHAIN);
        if (find(&chain[length], reference, child, error) < 0)
            return fail_within(error, "%s", place);
        for (int i = 0; i < length; i++)
            if (same(chain[i].identity, chain[length].identity))
                return fail(error, "%s: extends loop: '%s' leads back to %s; remove one of the links", place,
                            reference, chain[i].text.name);
    }
}

int profile_load(struct profile *profile, const char *reference, struct error *error)
{
    struct layer chain[MAX_CHAIN] = {0};
    int length = find(chain, reference, NULL, error) < 0 ? -1 : read_chain(chain, error);
    int outcome = length < 0 ? -1 : 0;
    *profile =
        (struct profile){.name = reference, .source = chain[0].text.name, .source_kind = chain[0].text.kind};
    for (int i = length - 1; i >= 0; i--) {
        const char *here = chain[i].text.name[0] == '/'        ? "/"
                           : chain[i].text.kind == ORIGIN_FILE ? path_real(".")
                                                               : NULL;
        if (here)
            PUSH(profile->files, path_join(here, chain[i].text.name));
        profile->description.value = NULL;
        FOR_EACH (assignment, chain[i].assignments)
            outcome = outcome < 0 ? -1 : assignment_apply(assignment, profile, error);
    }
    for (size_t i = 0; i < LENGTH(chain); i++)
        free(chain[i].assignments.items);
    return outcome;
}

/* The user's profiles and then the system's, each in order of name. */
static string_list installed_names(void)
{
    string_list names = {0};
    for (enum search_place place = SEARCH_USER; place < SEARCH_BUILT_IN; place++) {
        const char *folder = search_folder(place);
        scoped_dir listing = folder ? open_listing(AT_FDCWD, folder) : NULL;
        size_t first = names.count;
        for (struct dirent *entry; listing && (entry = next_entry(listing));) {
            if (entry->d_name[0] == '.' || !ends_with(entry->d_name, ".ini"))
                continue;
            const char *name = arena_bytes(entry->d_name, strlen(entry->d_name) - strlen(".ini"));
            if (!list_has(&names, name))
                PUSH(names, name);
        }
        if (names.count > first)
            qsort(names.items + first, names.count - first, sizeof *names.items, compare_strings);
    }
    return names;
}

string_list profile_names(void)
{
    string_list names = installed_names();
    for (const struct builtin_file *file = builtin_profiles; file->name; file++)
        if (!list_has(&names, file->name))
            PUSH(names, file->name);
    return names;
}

/* An inherited suffix does not count, or each profile that extends python would claim .py. Errors are ignored
 * here: profile_load reports them if this profile is chosen. */
static bool declares_suffix(const char *name, enum search_place first, const char *suffix)
{
    struct layer layer = {0};
    struct error ignored;
    bool declared = false;
    if (find_by_name(&layer, name, first, &ignored) == 0)
        profile_read(&layer.text, &layer.assignments, &ignored);
    FOR_EACH (assignment, layer.assignments) {
        struct text_setting setting = {.value = unquote(assignment->setting.value)};
        declared |= assignment->key->offset == offsetof(struct profile, suffixes) &&
                    check_suffix(&setting, &ignored) == 0 && strcasecmp(setting.value, suffix) == 0;
    }
    free(layer.assignments.items);
    return declared;
}

const char *profile_for_suffix(const char *suffix)
{
    string_list names = installed_names();
    const char *found = NULL;
    FOR_EACH (name, names)
        if (!found && declares_suffix(*name, SEARCH_USER, suffix))
            found = *name;
    for (const struct builtin_file *file = builtin_profiles; !found && file->name; file++)
        if (declares_suffix(file->name, SEARCH_BUILT_IN, suffix))
            found = file->name;
    free(names.items);
    return found;
}
