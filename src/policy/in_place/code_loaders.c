/* In place and in an image's working folder, code that is given as text lies elsewhere. These loaders let it
 * import from the current folder, as `python3 -c` and `node -e` do. */
#include "policy/internal.h"

#include "policy/profile/builtin.h"
#include "util/path.h"

#include <string.h>

#define PYTHON_LOADER "/etc/sbxrun/in_place.py"
#define NODE_LOADER "/etc/sbxrun/in_place.cjs"

void code_loaders_add(struct policy *policy)
{
    bool may_need = works_in_place(policy->request) || policy->image.workdir;
    for (const struct builtin_file *file = builtin_loaders; may_need && file->name; file++)
        if (starts_with(file->name, "in_place."))
            view_add(policy, VIEW_FILE, ends_with(file->name, ".py") ? PYTHON_LOADER : NODE_LOADER,
                     file->text, "code that is given as text");
}

void code_loader_insert(const struct policy *policy, string_list *words)
{
    if (!policy->spec.start_folder || policy->request->kind != JOB_CODE)
        return;
    const char *program = path_name(words->items[0]);
    bool runs_file = starts_with(program, "python") || starts_with(program, "pypy");
    FOR_EACH (word, *words)
        runs_file &= !starts_with(*word, "-m") && !same(*word, "-c") && !ends_with(*word, ".py");
    if (runs_file) {
        PUSH(*words, PYTHON_LOADER);
    } else if (same(program, "node") || same(program, "nodejs")) {
        command_insert_word(words, 1, "--require=" NODE_LOADER);
    }
}
