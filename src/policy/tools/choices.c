/* Lists what the caller's toolchains in a sandbox depend on, so that a lasting sandbox is used only while it
 * is the same. The project's own files are left out: a job in place sees them change. */
#include "policy/tools/version_managers.h"

#include "util/pack.h"
#include "util/path.h"

#include <stdlib.h>

/* Those that name a folder or a file. variables.c has the rest. */
#define PLACES \
    "PATH HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME PYTHONPATH PYTHONUSERBASE " \
    "UV_PYTHON_INSTALL_DIR " \
    "UV_CACHE_DIR RUSTUP_HOME CARGO_HOME GOENV GOPATH GOMODCACHE GRADLE_USER_HOME COREPACK_HOME PNPM_HOME " \
    "GEM_HOME BUNDLE_USER_CONFIG"

void pack_file_stamp(struct buffer *out, const char *path)
{
    struct stat status = {0};
    if (path)
        (void)stat(path, &status);
    pack_number(out, status.st_ino);
    pack_number(out, (uint64_t)status.st_mtim.tv_sec);
    pack_number(out, (uint64_t)status.st_mtim.tv_nsec);
}

void pack_variables(struct buffer *out, const char *names)
{
    string_list list = split(names, " ");
    FOR_EACH (name, list)
        pack_text(out, variable(*name));
}

void pack_files(struct buffer *out, string_list paths)
{
    FOR_EACH (path, paths) {
        struct stat status = {0};
        (void)stat(*path, &status);
        pack_text(out, *path);
        pack_number(out, status.st_ino);
        buffer_add(out, &status.st_ctim, sizeof status.st_ctim);
        pack_text(out, status.st_mode & S_IXUSR ? NULL : read_small_file(*path));
    }
}

const char *manager_pack(struct buffer *out, const struct manager *manager, const char *start)
{
    const char *names = manager_project_files(manager), *nearest = NULL;
    string_list variables = manager_variables(manager);
    SORT(variables, compare_strings);
    pack_texts(out, &variables);
    pack_files(out, manager_settings(manager));
    pack_files(out, paths_matching(manager->root, arena_format("{version,%s}", manager->kind->installs)));
    for (const char *folder = start; folder; folder = folder_above(folder)) {
        string_list files = version_files_in(folder, names);
        pack_files(out, files);
        nearest = !nearest && files.count ? folder : nearest;
    }
    return nearest ? nearest : "/";
}

void tools_pack_choices(struct buffer *out, const char *project)
{
    struct manager manager;
    pack_variables(out, PLACES);
    variables_pack(out);
    const char *rustup = folder_from("RUSTUP_HOME", in_home(".rustup"));
    pack_file_stamp(out, rustup ? path_join(rustup, "settings.toml") : NULL);
    FOR_EACH (folder, *caller_path()) {
        const char *real = path_real(*folder);
        pack_text(out, real);
        if (!real || path_within(real, project) || view_is_system_path(real))
            continue;
        /* Its programs are brought one by one. Shims are written again whenever a shell starts. */
        if (manager_find(&manager, *folder))
            manager_pack(out, &manager, folder_above(project));
        else
            pack_file_stamp(out, real);
    }
}
