/* Brings rustup's toolchains. Its proxies run within the sandbox, and choose among them as they do outside,
 * so `cargo +nightly` and a rust-toolchain file in any folder of the tree work. */
#include "policy/tools/version_managers.h"

#include "util/path.h"

#include <string.h>

#define RUSTUP_FOLDER "/etc/sbxrun/rustup"

static const char *const proxies[] = {"rustup",  "cargo",     "rustc",        "rustdoc",
                                      "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver"};

/* The overrides name the caller's other projects, so only those that can apply are kept. They are sorted. */
static const char *make_settings(const struct policy *policy, const char *home)
{
    string_list lines = split(read_small_file(path_join(home, "settings.toml")), "\r\n");
    const char *project = project_folder(policy), *nearest = NULL;
    scoped_buffer text = {0};
    FOR_EACH (line, lines) {
        const char *end = strspn(*line, "\"'") ? strchr(*line + 1, **line) : NULL;
        const char *folder = end ? arena_bytes(*line + 1, (size_t)(end - *line - 1)) : NULL;
        bool is_above = folder && project && path_within(project, folder);
        if (is_above && !policy->spec.workspace.top)
            nearest = end + 1;
        else if (!folder || is_above || in_tree(policy, folder))
            buffer_format(&text, "%s\n", *line);
    }
    if (nearest)
        buffer_format(&text, "'" JOB_FOLDER "'%s\n", nearest);
    return arena_string(buffer_text(&text));
}

static int expose_toolchains(struct exposure *exposure, const char *home)
{
    const char *real;
    if (expose_links(exposure, path_join(home, "toolchains"), &real) < 0)
        return -1;
    if (is_shared_prefix(real))
        return fail(exposure->error, "it leads to a home folder");
    if (expose_real_path(exposure, real, SEARCH_NOTHING) < 0)
        return -1;
    /* What `rustup toolchain link` made. */
    string_list names = names_in(real);
    FOR_EACH (name, names)
        if (link_target(path_join(real, *name)) &&
            expose_program(exposure, arena_format("%s/%s/bin/rustc", real, *name)) < 0)
            return -1;
    view_add(exposure->policy, VIEW_LINK, RUSTUP_FOLDER "/toolchains", real, exposure->reason);
    view_add(exposure->policy, VIEW_FILE, RUSTUP_FOLDER "/settings.toml",
             make_settings(exposure->policy, home), exposure->reason);
    return 0;
}

void rustup_bring(struct tools *tools)
{
    const char *home = folder_from("RUSTUP_HOME", in_home(".rustup"));
    const char *proxy = tools_find(tools, "cargo rustc rustup rustfmt");
    if (!proxy || !has(path_parent(proxy), "rustup"))
        return;
    /* asdf installs a whole rustup for each version, which only its shim would point to. */
    const char *prefix = path_parent(path_parent(proxy));
    if (has(prefix, "toolchains") && has(prefix, "../../../shims"))
        home = prefix;
    if (!home || !has(home, "toolchains"))
        return;
    struct exposure_mark mark = exposure_mark(&tools->exposure);
    tools->exposure.reason = "rustup";
    int outcome = expose_toolchains(&tools->exposure, home);
    for (size_t i = 0; outcome == 0 && !tools->is_auto && i < LENGTH(proxies); i++)
        outcome = expose_program(&tools->exposure, path_join(path_parent(proxy), proxies[i]));
    if (!tools_keep_or_undo(tools, mark, outcome, "rustup's toolchains"))
        return;
    version_files_bring(tools, "rust-toolchain{,.toml}");
    variable_set(tools->exposure.policy, "RUSTUP_HOME", RUSTUP_FOLDER, "rustup");
    variable_set(tools->exposure.policy, "RUSTUP_AUTO_INSTALL", "0", "rustup");
}
