/* Brings the caches of downloaded packages as layers, at their usual places in the job's home folder. Only
 * the packages come: the credentials and settings beside them stay out, and those within them are masked. */
#include "policy/tools/tools.h"

#include "policy/secrets/search.h"
#include "policy/secrets/tracked.h"
#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"

#include <string.h>

/* Each can hold the URL of a remote, with a password in it. */
#define GIT_REMOTE_FILES "{config,FETCH_HEAD,logs}"
#define NPM_CACHE ".npm/_cacache"
/* Their tools do not start with a read-only cache. */
#define UV_CACHE ".cache/uv"
#define GRADLE_CACHE ".gradle/caches/modules-2"

bool tools_serve_project(const struct tools *tools, const char *names)
{
    const struct policy *policy = tools->exposure.policy;
    string_list wanted = split(names, " ");
    bool is_wanted = policy->spec.workspace.top;
    FOR_EACH (input, policy->spec.inputs)
        is_wanted |= input->is_folder;
    FOR_EACH (name, wanted)
        is_wanted |= list_has(&tools->named, *name) ||
                     (policy->request->kind == JOB_COMMAND && same(path_name(policy->command), *name));
    return is_wanted && tools_find(tools, names);
}

/* Where a cache records its requests. Their URLs can have a password, and they have the Authorization header
 * if the reply said that it varies by that. */
static const struct {
    const char *target, *folders, *names;
} stored_requests[] = {
    {NPM_CACHE, "index-v*", "!(*.*)"},
    {UV_CACHE, "{simple,flat-index,wheels,sdists,built-wheels}-v*", "@(!(*.*)|*.http|*.rkyv|*.msgpack)"},
    {".m2/repository", "*", "@(*.lastUpdated|resolver-status.properties)"},
    {GRADLE_CACHE, "metadata-*", "resource-at-url.bin"},
    {"go/pkg/mod", "cache/download", "*.info"},
    {".cargo/registry", "index", "config.json"},
};

static int add_layer(struct tools *tools, const char *real, const char *target, const char *masked)
{
    struct policy *policy = tools->exposure.policy;
    if (is_shared_prefix(real))
        return fail(&tools->error, "it leads to a home folder");
    if (is_within_hidden(&policy->spec.workspace.hidden, real))
        return fail(&tools->error, "it is hidden from the job (mounts.hide)");
    string_list found = masked ? paths_matching(real, masked) : (string_list){0}, paths = {0};
    FOR_EACH (path, found)
        PUSH(paths, below(*path, real));
    for (size_t i = 0; i < LENGTH(stored_requests); i++) {
        if (!same(target, path_join(HOME_FOLDER, stored_requests[i].target)))
            continue;
        found = paths_matching(real, stored_requests[i].folders);
        if (secrets_find_in_cache(real, &found, stored_requests[i].names, &paths, &tools->error) < 0)
            return -1;
    }
    size_t index = policy->spec.view.count;
    if (view_add_layer(policy, real, target, tools->exposure.reason, paths, &tools->error) < 0)
        return -1;
    struct view_entry *entry = &policy->spec.view.items[index];
    entry->is_cache = true;
    if (entry->kind == VIEW_LAYER)
        return 0;
    if (same(target, HOME_FOLDER "/" UV_CACHE) || same(target, HOME_FOLDER "/" GRADLE_CACHE))
        return fail(&tools->error, "it has to be writable, and this run can have no overlay");
    return check_remapping(&tools->exposure, entry);
}

void layer_bring(struct tools *tools, const char *source, const char *target, const char *masked)
{
    struct exposure *exposure = &tools->exposure;
    const char *real = source ? path_real(path_join(source, ".")) : NULL;
    if (!real || access(real, R_OK | X_OK) < 0)
        return;
    target = path_join(HOME_FOLDER, target);
    for (size_t i = 0; i < exposure->earlier_entries; i++) {
        const struct view_entry *entry = &exposure->policy->spec.view.items[i];
        if (entry->is_asked_for && (path_within(target, entry->target) || path_within(entry->target, target)))
            return;
    }
    struct exposure_mark mark = exposure_mark(exposure);
    /* A cache within the work tree is part of its copy, and the tree could have made it a link to anything.
     */
    if (in_tree(exposure->policy, source) || in_tree(exposure->policy, real)) {
        view_add(exposure->policy, VIEW_LINK, target, in_tree(exposure->policy, source) ? source : real,
                 exposure->reason);
        tools_keep_or_undo(tools, mark, 0, source);
    } else {
        tools_keep_or_undo(tools, mark, add_layer(tools, real, target, masked), source);
    }
}

/* `sign` tells a cache from a folder that a variable names by mistake. */
static void bring_cache(struct tools *tools, const char *folder, const char *sign, const char *target,
                        const char *masked)
{
    if (folder && has(folder, sign))
        layer_bring(tools, folder, target, masked);
}

static const char *under(const char *folder, const char *path)
{
    return folder ? path_join(folder, path) : NULL;
}

/* The value of a NAME=VALUE line, if it is an absolute path or starts with "~/". */
static const char *folder_in_file(const char *path, const char *name)
{
    string_list lines = split(read_small_file(path), "\r\n");
    FOR_EACH (line, lines) {
        const char *value = starts_with(*line, name) ? *line + strlen(name) : "";
        size_t gap = strspn(value, " =");
        if (gap && value[gap] == '/')
            return path_tidy(value + gap);
        if (gap && starts_with(value + gap, "~/"))
            return in_home(value + gap + 2);
    }
    return NULL;
}

/* Told that there is no network, the tool makes do with its cache. */
static void set_unless_online(struct tools *tools, const char *name, const char *value)
{
    struct policy *policy = tools->exposure.policy;
    if (!policy->spec.network.has_proxy && !variable(name))
        variable_set(policy, name, value, "the job has no network");
}

static void bring_go_cache(struct tools *tools)
{
    const char *settings = folder_from("GOENV", in_xdg_folder("XDG_CONFIG_HOME", ".config", "go/env"));
    const char *paths = folder_from("GOPATH", folder_in_file(settings, "GOPATH"));
    const char *first = paths ? arena_bytes(paths, strcspn(paths, ":")) : in_home("go");
    const char *cache = folder_from("GOMODCACHE", folder_in_file(settings, "GOMODCACHE"));
    /* cache/vcs holds the clones from which modules were cut, with their remotes. */
    bring_cache(tools, cache ? cache : under(first, "pkg/mod"), "cache/download", "go/pkg/mod", "cache/vcs");
}

static void bring_cargo_caches(struct tools *tools)
{
    const char *home = folder_from("CARGO_HOME", in_home(".cargo")),
               *tree = tools->exposure.policy->spec.workspace.top;
    bring_cache(tools, under(home, "registry"), "index", ".cargo/registry", "index/*/.git/" GIT_REMOTE_FILES);
    bring_cache(
        tools, under(home, "git"), "db", ".cargo/git",
        "{db/*,checkouts/*/*/.git,checkouts/*/*/.git/modules/*,checkouts/*/*/*/.git}/" GIT_REMOTE_FILES);
    set_unless_online(tools, "CARGO_NET_OFFLINE", "true");
    const char *settings = read_small_file(under(home, "config.toml"));
    if (settings && tree && has(tree, "Cargo.toml") &&
        (strstr(settings, "replace-with") || strstr(settings, "[patch")))
        tools_warn(tools,
                   arena_format("the job does not get %s/config.toml, which says where crates come from; "
                                "put that part in the tree's .cargo/config.toml",
                                home));
}

static const char *maven_repository(void)
{
    char *text = read_small_file(in_home(".m2/settings.xml"));
    for (char *start = text, *end; start && (start = strstr(start, "<!--")) && (end = strstr(start, "-->"));)
        memset(start, ' ', (size_t)(end - start));
    const char *value = text ? strstr(text, "<localRepository>") : NULL;
    string_list words = split(value ? value + strlen("<localRepository>") : NULL, "<\r\n");
    if (words.count && starts_with(words.items[0], "${user.home}/"))
        return in_home(words.items[0] + strlen("${user.home}/"));
    return words.count && words.items[0][0] == '/' ? path_tidy(words.items[0]) : in_home(".m2/repository");
}

static bool tree_has(const struct tools *tools, const char *name)
{
    const char *tree = tools->exposure.policy->spec.workspace.top;
    return tree && has(tree, name) && tools_serve_project(tools, "java");
}

/* Debian keeps these beside Maven's settings. */
static void bring_maven_start_files(struct tools *tools)
{
    static const char *const start_files[] = {"/etc/maven/m2.conf", "/etc/maven/logging"};
    struct exposure_mark mark = exposure_mark(&tools->exposure);
    int outcome = 0;
    tools->exposure.reason = "needed by mvn";
    for (size_t i = 0; outcome == 0 && i < LENGTH(start_files); i++)
        outcome =
            has("/", start_files[i]) ? expose_real_path(&tools->exposure, start_files[i], SEARCH_WHOLE) : 0;
    tools_keep_or_undo(tools, mark, outcome, "Maven's start-up files");
}

static void bring_maven_caches(struct tools *tools)
{
    layer_bring(tools, maven_repository(), ".m2/repository", NULL);
    layer_bring(tools, in_home(".m2/wrapper/dists"), ".m2/wrapper/dists", "{*/*,*/*/*}/conf/settings.xml");
    /* Maven uses an artifact only if it came from a repository that it knows, and a mirror is known only from
     * the settings. With no record of where it came from, any artifact will do. */
    if (!tools->exposure.policy->spec.network.has_proxy)
        variable_set(tools->exposure.policy, "MAVEN_OPTS",
                     "-Daether.enhancedLocalRepository.trackingFilename=_sbxrun.repositories "
                     "-Daether.lrm.enhanced.trackingFilename=_sbxrun.repositories",
                     "the job has no network");
}

/* The rest of caches/ holds compiled init scripts, with the credentials that they set. */
static void bring_gradle_caches(struct tools *tools)
{
    const char *home = folder_from("GRADLE_USER_HOME", in_home(".gradle"));
    layer_bring(tools, under(home, "caches/modules-2"), GRADLE_CACHE, NULL);
    layer_bring(tools, under(home, "wrapper/dists"), ".gradle/wrapper/dists",
                "*/*/*/{init.d/*,gradle.properties}");
    layer_bring(tools, under(home, "jdks"), ".gradle/jdks", NULL);
}

static void bring_npm_caches(struct tools *tools)
{
    const char *cache = folder_from("npm_config_cache", folder_from("NPM_CONFIG_CACHE", NULL));
    cache = cache ? cache : folder_in_file(in_home(".npmrc"), "cache");
    cache = cache ? cache : in_home(".npm");
    layer_bring(tools, under(cache, "_cacache"), NPM_CACHE, NULL);
    layer_bring(tools, under(cache, "_npx"), ".npm/_npx", NULL);
    bring_cache(tools,
                folder_from("COREPACK_HOME", in_xdg_folder("XDG_CACHE_HOME", ".cache", "node/corepack")),
                "v1", ".cache/node/corepack", NULL);
}

/* pnpm installs everything again if its store is not where node_modules says. */
static void bring_pnpm_store(struct tools *tools)
{
    const char *home = folder_from("PNPM_HOME", in_xdg_folder("XDG_DATA_HOME", ".local/share", "pnpm"));
    const char *store = folder_in_file(in_xdg_folder("XDG_CONFIG_HOME", ".config", "pnpm/rc"), "store-dir");
    store = store ? store : folder_in_file(in_home(".npmrc"), "store-dir");
    store = store ? store : under(home, "store");
    if (!store || !paths_matching(store, "v*/files").count)
        return;
    const char *own = in_home(".") ? below(store, in_home(".")) : NULL, *usual = ".local/share/pnpm/store";
    layer_bring(tools, store, own ? own : usual, NULL);
    if (own && !same(own, usual) && tools->exposure.policy->spec.workspace.top) {
        variable_set(tools->exposure.policy, "npm_config_store_dir", store, tools->exposure.reason);
        variable_set(tools->exposure.policy, "pnpm_config_store_dir", store, tools->exposure.reason);
    }
}

/* Node looks for packages in each folder above a monorepo's package. The repository may be hostile, so a link
 * is not followed. */
static void bring_packages_above(struct tools *tools)
{
    struct policy *policy = tools->exposure.policy;
    const char *tree = policy->spec.workspace.top, *own;
    const struct tracked_files *tracked =
        tree && has(tree, "package.json") ? repository_above_tree(policy, &own) : NULL;
    if (!tracked)
        return;
    tools->exposure.reason = "packages above the work tree";
    for (const char *folder = tree; !same(folder, tracked->git.folder);) {
        folder = path_parent(folder);
        const char *packages = path_join(folder, "node_modules"), *real = path_real(path_join(packages, "."));
        if (!real || !same(real, packages) || is_within_hidden(&policy->spec.workspace.hidden, packages))
            continue;
        struct exposure_mark mark = exposure_mark(&tools->exposure);
        tools_keep_or_undo(tools, mark, expose_real_path(&tools->exposure, packages, SEARCH_NAMES), packages);
    }
}

static void bring_yarn_caches(struct tools *tools)
{
    layer_bring(tools, in_home(".yarn/berry/cache"), ".yarn/berry/cache", NULL);
    layer_bring(tools, in_xdg_folder("XDG_CACHE_HOME", ".cache", "yarn"), ".cache/yarn", NULL);
}

/* Those of `gem install --user-install`, and of GEM_HOME. The credentials lie beside these folders. */
static void bring_gems(struct tools *tools)
{
    static const char clones[] = "{,*/}{bundler/gems/*/.git,cache/bundler/git/*}/" GIT_REMOTE_FILES;
    const char *home = folder_from("GEM_HOME", NULL);
    tools->exposure.reason = "the caller's gems";
    layer_bring(tools, in_home(".gem/ruby"), ".gem/ruby", clones);
    layer_bring(tools, in_xdg_folder("XDG_DATA_HOME", ".local/share", "gem/ruby"), ".local/share/gem/ruby",
                clones);
    if (!home || !has(home, "specifications"))
        return;
    if (!is_provided(&tools->exposure, home)) {
        layer_bring(tools, home, ".gem-home", arena_format("{credentials,%s}", clones));
        home = HOME_FOLDER "/.gem-home";
    }
    variable_set(tools->exposure.policy, "GEM_HOME", home, tools->exposure.reason);
}

static void bring_uv_cache(struct tools *tools)
{
    bring_cache(tools, folder_from("UV_CACHE_DIR", in_xdg_folder("XDG_CACHE_HOME", ".cache", "uv")),
                "CACHEDIR.TAG", UV_CACHE, "git-v*/{db/*,checkouts/*/*}/.git/" GIT_REMOTE_FILES);
    /* uv installs the project again, since its path has changed. The cache is on another file system. */
    set_unless_online(tools, "UV_OFFLINE", "1");
    variable_set(tools->exposure.policy, "UV_LINK_MODE", "copy", tools->exposure.reason);
}

void caches_bring(struct tools *tools)
{
    static const struct {
        const char *name, *programs, *wrapper;
        void (*bring)(struct tools *tools);
    } caches[] = {
        {"Go", "go", NULL, bring_go_cache},
        {"Cargo", "cargo", NULL, bring_cargo_caches},
        {"Maven", "mvn", "mvnw", bring_maven_caches},
        {"Gradle", "gradle", "gradlew", bring_gradle_caches},
        {"npm", "npm npx yarn pnpm", NULL, bring_npm_caches},
        {"pnpm", "pnpm", NULL, bring_pnpm_store},
        {"Yarn", "yarn", NULL, bring_yarn_caches},
        {"uv", "uv uvx", NULL, bring_uv_cache},
    };
    bring_packages_above(tools);
    if (tools_find(tools, "ruby"))
        bring_gems(tools);
    if (has("/", "etc/maven") && tools_find(tools, "mvn"))
        bring_maven_start_files(tools);
    for (size_t i = 0; i < LENGTH(caches); i++)
        if (tools_serve_project(tools, caches[i].programs) ||
            (caches[i].wrapper && tree_has(tools, caches[i].wrapper))) {
            tools->exposure.reason = arena_format("%s's downloads", caches[i].name);
            caches[i].bring(tools);
        }
}
