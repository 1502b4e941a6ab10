/* Brings rustup's toolchains. Its proxies run within the sandbox, and choose among them as they do outside,
 * so `cargo +nightly` and a rust-toolchain file in any folder of the tree work. They get settings of their
 * own, because the job's folder has another path, and the folders above it are not there. */
#include "policy/tools/tools.h"

#include "policy/tools/toml.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>

#define RUSTUP_FOLDER "/etc/sbxrun/rustup"

static const char *const proxies[] = {"rustup",  "cargo",     "rustc",        "rustdoc",
                                      "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver"};

static const char *toolchain_in_file(const char *folder)
{
    const char *text = read_small_file(path_join(folder, "rust-toolchain"));
    string_list words = split(text, " \t\r\n");
    if (words.count == 1)
        return words.items[0];
    toml values = toml_parse(text ? text : read_small_file(path_join(folder, "rust-toolchain.toml")));
    const char *channel = toml_find(&values, "toolchain", "channel");
    free(values.items);
    return channel;
}

/* The nearest override or file decides. The proxies read the files of the tree themselves. */
static const char *default_toolchain(const struct policy *policy, const toml *settings)
{
    for (const char *folder = project_folder(policy); folder; folder = folder_above(folder)) {
        const char *name = toml_find(settings, "overrides", folder);
        if (!name && !in_tree(policy, path_join(folder, "any"))) {
            /* The file may be a link to a secret, whose text the job must not get. */
            string_list files = paths_matching(folder, "rust-toolchain{,.toml}");
            name = files.count && !link_target(files.items[0]) ? toolchain_in_file(folder) : NULL;
        }
        if (name)
            return name;
    }
    return toml_find(settings, "default_toolchain", "");
}

static void add_setting(struct buffer *text, const char *key, const char *value)
{
    if (value && is_plain_value(value) && !strpbrk(key, "'\n"))
        buffer_format(text, "'%s' = '%s'\n", key, value);
}

static const char *make_settings(const struct policy *policy, const char *home)
{
    toml settings = toml_parse(read_small_file(path_join(home, "settings.toml")));
    scoped_buffer text = {0};
    add_setting(&text, "version", "12");
    add_setting(&text, "default_host_triple", toml_find(&settings, "default_host_triple", ""));
    add_setting(&text, "default_toolchain", default_toolchain(policy, &settings));
    buffer_add_string(&text, "[overrides]\n");
    FOR_EACH (value, settings)
        if (same(value->keys[0], "overrides") && in_tree(policy, path_join(value->keys[1], "any")))
            add_setting(&text,
                        arena_format("%s%s", policy->spec.job_folder,
                                     value->keys[1] + strlen(policy->spec.workspace.top)),
                        value->text);
    free(settings.items);
    return arena_string(text.data);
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
    const char *proxy =
        home && has(home, "toolchains") ? tools_find(tools, "cargo rustc rustup rustfmt") : NULL;
    if (!proxy || !has(path_parent(proxy), "rustup"))
        return;
    struct exposure_mark mark = exposure_mark(&tools->exposure);
    tools->exposure.reason = "rustup";
    int outcome = expose_toolchains(&tools->exposure, home);
    for (size_t i = 0; outcome == 0 && !tools->is_auto && i < LENGTH(proxies); i++)
        outcome = expose_program(&tools->exposure, path_join(path_parent(proxy), proxies[i]));
    if (!tools_settle(tools, mark, outcome, "rustup's toolchains"))
        return;
    variable_set(tools->exposure.policy, "RUSTUP_HOME", RUSTUP_FOLDER, "rustup");
    variable_set(tools->exposure.policy, "RUSTUP_AUTO_INSTALL", "0", "rustup");
}
