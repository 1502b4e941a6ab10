/* A tool's own settings, which can change what code it runs. The job gets them less their secrets. */
#include "policy/tools/tools.h"

#include "policy/profile/values.h"
#include "policy/secrets/text.h"
#include "policy/secrets/words.h"
#include "util/path.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

static bool holds_secret(const char *text)
{
    return secret_in_text((struct bytes){text, strlen(text)}, TEXT_SETTINGS);
}

bool is_harmless_setting(const char *line)
{
    size_t length = strcspn(line, "=");
    return line[length] && score_name((struct bytes){line, length}) < NAME_LIKELY && !strchr(line, '@') &&
           !holds_secret(line);
}

static void settings_text_bring(struct tools *tools, const char *text, const char *target)
{
    struct policy *policy = tools->exposure.policy;
    FOR_EACH (entry, policy->spec.view)
        if (same(entry->target, target))
            return;
    if (!is_provided(&tools->exposure, target))
        view_add(policy, VIEW_FILE, target, text, tools->exposure.reason);
}

/* Whole lines go, since half of one would not parse. */
void settings_file_bring(struct tools *tools, const char *source, const char *target)
{
    char *rest = read_small_file(source);
    scoped_buffer kept = {0};
    if (!rest)
        return;
    if (holds_secret(rest)) {
        if (!add_without_secrets(&kept, (struct bytes){rest, strlen(rest)})) {
            tools_warn(tools, arena_format("the job does not get %s: it holds a secret", source));
            return;
        }
        const char *cut = arena_string(buffer_text(&kept));
        string_list whole = split(cut, "\n");
        buffer_truncate(&kept, 0);
        for (const char *line; (line = strsep(&rest, "\n"));)
            if (list_has(&whole, line))
                buffer_format(&kept, "%s\n", line);
        rest = arena_string(buffer_text(&kept));
    }
    settings_text_bring(tools, rest, target);
}

/* Only the keys that are listed come: the others name registries, credentials, and folders that the job
 * lacks. */
static void bring_keys(struct tools *tools, const char *source, const char *target, const char *keys)
{
    string_list lines = split(read_small_file(source), "\r\n"), starts = split(keys, " ");
    scoped_buffer kept = {0};
    FOR_EACH (line, lines)
        FOR_EACH (start, starts)
            if (starts_with(trim(arena_string(*line)), *start)) {
                if (holds_secret(*line))
                    tools_warn(tools, arena_format("the job does not get %s from %s: it holds a secret",
                                                   *start, source));
                else
                    buffer_format(&kept, "%s\n", *line);
                break;
            }
    if (kept.length)
        settings_text_bring(tools, arena_string(kept.data), path_join(HOME_FOLDER, target));
}

/* Cargo's tables that say how to build. Before the first header, a key names its own table. */
static void bring_cargo_tables(struct tools *tools)
{
    const char *home = folder_from("CARGO_HOME", in_home(".cargo"));
    const char *path = home ? path_join(home, has(home, "config") ? "config" : "config.toml") : NULL;
    string_list lines = split(read_small_file(path), "\r\n");
    scoped_buffer kept = {0};
    bool has_header = false, is_wanted = false;
    FOR_EACH (whole, lines) {
        const char *line = trim(arena_string(*whole));
        has_header |= *line == '[';
        if (*line == '[' || (!has_header && isalpha((unsigned char)*line)))
            is_wanted = fnmatch("*([[ ])@(build|target|profile|alias|env)[]. =]*", line, FNM_EXTMATCH) == 0;
        if (is_wanted && !holds_secret(line) &&
            fnmatch("?(build.)@(target-dir|build-dir|rustc-wrapper)*", line, FNM_EXTMATCH) != 0)
            buffer_format(&kept, "%s\n", *whole);
    }
    if (kept.length && !holds_secret(kept.data))
        settings_text_bring(tools, arena_string(kept.data), HOME_FOLDER "/.cargo/config.toml");
}

void settings_files_bring(struct tools *tools)
{
    tools->exposure.reason = "a tool's settings";
    if (tools_find(tools, "go") && !same(variable("GOENV") ? variable("GOENV") : "", "off"))
        bring_keys(tools, folder_from("GOENV", in_xdg_folder("XDG_CONFIG_HOME", ".config", "go/env")),
                   ".config/go/env",
                   "GOFLAGS= GOEXPERIMENT= GOTOOLCHAIN= GO111MODULE= GOOS= GOARCH= GOAMD64= GOARM GO386= "
                   "GOFIPS140= GODEBUG= GOWORK= GOPRIVATE= GONOSUMDB= GOSUMDB= CGO_ CC= CXX=");
    if (tools_serve_project(tools, "npm npx yarn pnpm"))
        bring_keys(tools, folder_from("NPM_CONFIG_USERCONFIG", in_home(".npmrc")), ".npmrc",
                   "ignore-scripts script-shell node-options legacy-peer-deps omit include engine-strict "
                   "enable-pre-post-scripts node-linker shell-emulator");
    if (tools_serve_project(tools, "bundle"))
        bring_keys(
            tools, folder_from("BUNDLE_USER_CONFIG", in_home(".bundle/config")), ".bundle/config",
            "--- BUNDLE_WITH BUNDLE_ONLY: BUNDLE_PATH: BUNDLE_FROZEN: BUNDLE_DEPLOYMENT: BUNDLE_FORCE_RUBY");
    if (tools_serve_project(tools, "ruby")) {
        settings_file_bring(tools, in_home(".rspec"), HOME_FOLDER "/.rspec");
        settings_file_bring(tools, in_xdg_folder("XDG_CONFIG_HOME", ".config", "rspec/options"),
                            HOME_FOLDER "/.config/rspec/options");
    }
    if (tools_serve_project(tools, "cargo"))
        bring_cargo_tables(tools);
}
