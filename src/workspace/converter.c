/* git works in a repository of our own, which borrows the objects. No filter is defined there, so none can
 * run, whatever the attributes say. */
#include "workspace/converter.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static bool has_attributes(const struct checkout_spec *checkout, const index_records *records)
{
    FOR_EACH (record, *records)
        if (same(path_name(record->entry.path), ".gitattributes"))
            return true;
    return *checkout->own_attributes || *checkout->user_attributes;
}

static int add_file(int folder, const char *name, const char *bytes, size_t length)
{
    const char *path = path_join("tree/.git", name);
    scoped_fd parent = open_parent_beneath(folder, path, 0700);
    scoped_fd file = open_beneath(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL, 0600);
    return file < 0 ? -1 : write_all(file, bytes, length);
}

static int make_repository(struct converter *converter, const index_records *records, struct error *error)
{
    const struct checkout_spec *checkout = converter->checkout;
    const char *const texts[][2] = {{"HEAD", "ref: refs/heads/main\n"},
                                    {"refs/.keep", ""},
                                    {"config", checkout->config},
                                    {"info/attributes", checkout->own_attributes},
                                    {USER_ATTRIBUTES_FILE, checkout->user_attributes}};
    if (temporary_folder_make(&converter->folder, "git", error) < 0)
        return -1;
    scoped_fd folder = open(converter->folder.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_buffer index = {0};
    index_encode(checkout, records, &index);
    int outcome = add_file(folder, "index", index.data, index.length);
    for (size_t i = 0; outcome == 0 && i < LENGTH(texts); i++)
        outcome = add_file(folder, texts[i][0], texts[i][1], strlen(texts[i][1]));
    return outcome < 0 ? fail_errno(error, "cannot write to %s (TMPDIR)", converter->folder.path) : 0;
}

static int ask(const struct converter *converter, const char *const *words, const struct buffer *paths,
               struct buffer *answer, struct error *error)
{
    const char *environment[] = {
        "GIT_DIR=.git", "GIT_CONFIG_NOSYSTEM=1",
        arena_format("GIT_OBJECT_DIRECTORY=%s/objects", converter->checkout->common_folder), NULL};
    struct repository own = {.program = converter->git, .folder = path_join(converter->folder.path, "tree")};
    scoped_fd input = memfd_create("input", MFD_CLOEXEC);
    scoped_fd output = memfd_create("output", MFD_CLOEXEC);
    if (input < 0 || output < 0 || write_all(input, paths->data, paths->length) < 0)
        return fail_errno(error, "cannot prepare to run git");
    if (git_run(&own, &(struct git_command){words, environment, input, output, 0}, error) < 0)
        return -1;
    return buffer_read(answer, output) < 0 ? fail_errno(error, "cannot read git's answer") : 0;
}

static void note_attribute(struct conversion *conversion, const char *name, const char *value)
{
    if (same(value, "unset"))
        return;
    if (same(name, "filter"))
        conversion->filter = arena_string(value);
    conversion->is_built_in |= same(name, "ident") || same(name, "working-tree-encoding") ||
                               (same(name, "eol") && same(value, "crlf"));
}

/* The answer has a path, a name and a value for each attribute, in the order of the question. */
static int read_attributes(struct converter *converter, const index_records *records, struct error *error)
{
    scoped_buffer paths = {0};
    scoped_buffer answer = {.limit = GIB};
    FOR_EACH (record, *records)
        buffer_add(&paths, record->entry.path, strlen(record->entry.path) + 1);
    if (ask(converter, GIT_WORDS("check-attr", "--all", "--cached", "-z", "--stdin"), &paths, &answer,
            error) < 0)
        return -1;
    size_t i = 0;
    for (const char *path = buffer_text(&answer), *end = path + answer.length; path < end;) {
        const char *name = path + strlen(path) + 1, *value = name < end ? name + strlen(name) + 1 : end;
        while (i < records->count && !same(records->items[i].entry.path, path))
            i++;
        if (value >= end || i == records->count)
            return fail(error, "git listed an attribute that cannot be read");
        note_attribute(&converter->conversions[i], name, value);
        path = value + strlen(value) + 1;
    }
    return 0;
}

int converter_start(struct converter *converter, const index_records *records, struct error *error)
{
    bool asks = has_attributes(converter->checkout, records), adds_cr = converter->checkout->adds_cr;
    converter->conversions = arena_alloc(records->count * sizeof *converter->conversions);
    for (size_t i = 0; i < records->count; i++)
        converter->conversions[i] = (struct conversion){.is_built_in = adds_cr};
    if ((asks || adds_cr) && make_repository(converter, records, error) < 0)
        return -1;
    return asks ? read_attributes(converter, records, error) : 0;
}

/* The files go outside the repository, where none can be taken for a setting. */
int converter_run(const struct converter *converter, const struct buffer *paths, struct error *error)
{
    const char *files = path_join(converter->folder.path, "files");
    scoped_buffer answer = {.limit = MIB};
    if (ask(converter, GIT_WORDS("checkout-index", "-z", "--stdin", arena_format("--prefix=%s/", files)),
            paths, &answer, error) < 0)
        return -1;
    int folder = open(files, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? fail_errno(error, "cannot open %s", files) : folder;
}

void converter_end(struct converter *converter)
{
    if (converter->folder.path)
        temporary_folder_remove(&converter->folder);
}
