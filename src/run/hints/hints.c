/* Run by the supervisor: chooses a run's hints. The job's output and file names steer them, and are hostile.
 * So a hint has fixed words and short, plain names. It never suggests giving the job a hidden name, a dotfile
 * or an address that is not public, and it tells only the caller, never an MCP client, what the host has. */
#include "run/hints/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"
#include "workspace/exclusions.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PRODUCT_SEARCH = 2000, MAX_NAMED_PRODUCTS = 4 };

static bool printed(const struct capture *stream, const char *words)
{
    scoped_buffer text = {0};
    capture_render(stream, &text);
    return strcasestr(buffer_text(&text), words) != NULL;
}

/* Where the request or the step has lowered a limit, raising the profile's would change nothing. */
static const char *for_lowered_limit(const struct run *run)
{
    const struct request *request = run->request;
    const struct limit_settings *own = &request->profile.limits;
    const struct limit_settings *opened = request->session ? &request->session->opened.limits : own;
    const struct {
        enum run_status status;
        const char *what, *field;
        const struct number_setting *own, *opened;
    } limits[] = {
        {STATUS_TIMEOUT, "time", "timeout", &own->timeout_ms, &opened->timeout_ms},
        {STATUS_CPU_TIME, "CPU time", "cpu_time", &own->cpu_time_ms, &opened->cpu_time_ms},
        {STATUS_MEMORY, "memory", "memory", &own->memory, &opened->memory},
    };
    for (size_t i = 0; i < LENGTH(limits) && !run->result->in_build; i++) {
        if (limits[i].status != run->result->status)
            continue;
        if (limits[i].own->origin.kind == ORIGIN_REQUEST)
            return arena_format("if the job needs more %s, raise \"%s\" in the request", limits[i].what,
                                limits[i].field);
        if (limits[i].own->value < limits[i].opened->value)
            return arena_format("if the job needs more %s, do not lower limits.%s for this step",
                                limits[i].what, limits[i].field);
    }
    return NULL;
}

static const char *for_ceiling(const struct run *run)
{
    const struct limits *limits = &run->policy.spec.limits;
    const char *about_lowering = for_lowered_limit(run);
    if (about_lowering)
        return about_lowering;
    switch (run->result->status) {
    case STATUS_TIMEOUT:
        return arena_format(
            run->result->in_build ? "if the build needs more time, add -s limits.build_timeout=%s"
                                  : "if the job needs more time, add -t %s",
            format_duration(MIN(MAX(4 * run->policy.job.timeout_ms, 60000), UINT64_C(30) * 86400000)).text);
    case STATUS_CPU_TIME:
        return arena_format(
            "if the job needs more CPU time, add -s limits.cpu_time=%s",
            format_duration(MIN(MAX(4 * run->policy.job.cpu_time_ms, 10000), UINT64_C(30) * 86400000)).text);
    case STATUS_MEMORY:
        return hint_for_memory(run, NULL);
    case STATUS_PROCESSES:
        return arena_format("if the job needs more processes and threads, add -s limits.processes=%" PRIu64,
                            MIN(MAX(4 * limits->processes, 256), 32768));
    case STATUS_DISK:
        return arena_format("if the job needs more room for files, add -s limits.disk=%s",
                            format_size(MAX(4 * limits->disk, GIB)).text);
    case STATUS_STREAM:
        return arena_format("if the job needs to print more, add -s limits.stream=%s",
                            format_size(MAX(4 * limits->stream, GIB)).text);
    default:
        return NULL;
    }
}

/* An overflow is a SIGSEGV like any other, but the job must first have used that much memory. */
static const char *for_stack(const struct run *run)
{
    const struct limits *limits = &run->policy.spec.limits;
    const struct result *result = run->result;
    struct rlimit own;
    if (result->status != STATUS_SIGNALED || result->signal != SIGSEGV || result->in_build ||
        result->peak_memory < limits->stack - limits->stack / 8)
        return NULL;
    const char *advice = getrlimit(RLIMIT_STACK, &own) == 0 && own.rlim_max <= limits->stack
                             ? "raise the caller's ulimit -Hs"
                         : limits->stack >= limits->memory
                             ? "raise the memory limit"
                             : arena_format("add -s limits.stack=%s",
                                            format_size(MIN(8 * limits->stack, limits->memory)).text);
    return arena_format("if the job recurses deeply, its stack of %s may have run out; %s",
                        format_size(limits->stack).text, advice);
}

/* These runtimes make a system call for each print unless they buffer. */
static const char *for_slow_printing(const struct run *run)
{
    const struct profile *profile = &run->request->profile;
    bool can_buffer = profile_has_suffix(profile, ".py") || profile_has_suffix(profile, ".rb") ||
                      profile_has_suffix(profile, ".pl");
    if (run->result->status != STATUS_TIMEOUT || run->result->out.total < MIB || profile->buffered.value ||
        !can_buffer)
        return NULL;
    return "the job printed much, which is several times faster with -s run.buffered=yes";
}

/* A blocked attempt is a name that was looked up, or HOST:PORT, perhaps with the proxy's reason in brackets.
 */
static const char *for_blocked_host(const struct run *run, const char *detail)
{
    const struct network_spec *network = &run->policy.spec.network;
    const char *reason = strchr(detail, '(');
    struct endpoint target;
    if (reason && starts_with(reason, "(network.max_bytes"))
        return arena_format("if the job needs to transfer more, add -s network.max_bytes=%s",
                            format_size(MAX(4 * network->max_bytes, GIB)).text);
    if (reason && starts_with(reason, "(network.max_requests"))
        return arena_format("if the job needs more requests, add -s network.max_requests=%" PRIu64,
                            MAX(4 * network->max_requests, 10000));
    if (reason && starts_with(reason, "(" BLOCKED_UNREACHED) &&
        endpoint_parse(detail, strcspn(detail, " "), 0, &target, &(struct error){0}) == 0 &&
        network_rule_for(network, &target))
        return arena_format("%s is allowed, but sbxrun could not connect to it; check the name, and that its "
                            "server is running",
                            target.text);
    if ((reason && !starts_with(reason, "(network.allow)")) ||
        endpoint_parse(detail, strcspn(detail, " "), 443, &target, &(struct error){0}) < 0 ||
        target.is_wildcard || network_rule_for(network, &target))
        return NULL;
    /* These names, and a name with no dot, are for the host's own network. network.allow would not open them.
     */
    static const char *const inner[] = {".arpa", ".internal", ".local", ".localdomain", ".localhost", ".lan"};
    bool is_public = target.is_address ? address_classify(&target.address) == ADDRESS_PUBLIC
                                       : strchr(target.host, '.') != NULL;
    for (size_t i = 0; i < LENGTH(inner); i++)
        is_public &= !ends_with(target.host, inner[i]);
    if (!is_public)
        return NULL;
    return arena_format("the job tried to reach %s; if you trust it there, add -s network.allow=%s%s",
                        target.host, hint_quote(target.text),
                        strchr(detail, ':') ? "" : " (port 80 for http)");
}

/* An argument names it, or it is an input's name with another suffix, as a converter makes. */
static bool is_asked_of_command(const struct run *run, const char *path)
{
    if (!strchr(path, '.') ||
        fnmatch("*.@(aux|bak|lock|log|o|out|pid|tmp|toc|*-journal|*-shm|*-wal)", path, FNM_EXTMATCH) == 0)
        return false;
    size_t stem = (size_t)(strrchr(path, '.') + 1 - path);
    FOR_EACH (word, run->request->args)
        if (same(*word, path) || ends_with(*word, arena_format("=%s", path)) ||
            (strncmp(*word, path, stem) == 0 && is_within_input(&run->policy.spec.inputs, *word)))
            return true;
    return false;
}

/* Files that people make to look at, and not those that programs leave about. */
static bool is_product(const struct run *run, const char *path)
{
    static const char products[] =
        "*.@(png|jpg|jpeg|gif|svg|webp|tif|tiff|eps|pdf|epub|csv|tsv|xlsx|ods|docx|pptx|odt|"
        "html|parquet|wav|mp3|flac|ogg|mp4|webm|mkv|zip)";
    return hint_can_name(path) && !strpbrk(path, "*?[\\") &&
           !is_within_input(&run->policy.spec.inputs, path) &&
           (fnmatch(products, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0 || is_asked_of_command(run, path));
}

struct products {
    const struct run *run;
    size_t seen;
    string_list paths;
};

static int find_product(const struct walk_entry *entry, void *context, struct error *error)
{
    struct products *found = context;
    (void)error;
    if (++found->seen > MAX_PRODUCT_SEARCH)
        return -1;
    if (entry->name[0] == '.')
        return WALK_SKIP;
    if (entry->type == DT_REG && is_product(found->run, entry->path))
        PUSH(found->paths, arena_string(entry->path));
    return entry->type == DT_DIR && !strchr(entry->path, '/') &&
                   !is_within_input(&found->run->policy.spec.inputs, entry->path)
               ? WALK_ENTER
               : WALK_SKIP;
}

/* Options that collect them all: by name if they are few, and else by suffix. */
static const char *collect_options(const string_list *paths)
{
    const char *options = "";
    size_t count = 0;
    FOR_EACH (path, *paths) {
        const char *name = path_name(*path);
        const char *glob = paths->count <= MAX_NAMED_PRODUCTS || !strchr(name, '.')
                               ? *path
                               : arena_format("%.*s*%s", (int)(name - *path), *path, strrchr(name, '.'));
        const char *option = arena_format(" --collect %s", hint_quote(glob));
        if (!strstr(arena_format("%s ", options), arena_format("%s ", option)) &&
            count++ < MAX_NAMED_PRODUCTS)
            options = arena_format("%s%s", options, option);
    }
    return options;
}

static const char *for_lost_product(const struct run *run)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    if (spec->workspace.top || run->request->session || spec->workspace.is_read_back ||
        run->result->files.count)
        return NULL;
    struct products found = {.run = run};
    scoped_fd folder = open_beneath(run->backend.sandbox.storage[STORAGE_SCRATCH], SCRATCH_JOB,
                                    O_PATH | O_DIRECTORY | O_NOFOLLOW, 0);
    if (folder >= 0)
        walk_folder(folder, &(struct walk){.visit = find_product, .context = &found}, &(struct error){0});
    if (!found.paths.count)
        return NULL;
    SORT(found.paths, compare_paths);
    const char *first = hint_quote(found.paths.items[0]), *options = collect_options(&found.paths);
    free(found.paths.items);
    if (run->request->is_from_model)
        return arena_format("%s was saved in the working folder, which is thrown away; save it in " OUT_FOLDER
                            " to get it back",
                            first);
    return arena_format("%s was saved in the working folder, which is thrown away; add%s%s, "
                        "or save it in " OUT_FOLDER " and keep that with -o",
                        first, options, run->policy.job.output.folder ? "" : " -o out");
}

void hints_add_for_request(const struct request *request, struct result *result)
{
    const char *found;
    if (request->kind != JOB_FILE || !request->name || !hint_can_name(request->name) ||
        strchr(request->name, '/') || host_has(request->name) ||
        program_find(request->name, &found, &(struct error){0}) < 0)
        return;
    PUSH(result->hints,
         arena_format("%s is a command, not a job file; put -x before it", hint_quote(request->name)));
}

static bool recommends(const string_list *sentences, const char *option)
{
    FOR_EACH (sentence, *sentences)
        if (strstr(*sentence, arena_format(" %s ", option)))
            return true;
    return false;
}

/* The job may have an option of the same name, so this is said only of one that sbxrun has just asked for. */
static const char *for_late_option(const struct run *run)
{
    static const char *const options[] = {"-i", "-o", "-t", "-m", "-s", "--collect", "--tool", "--with"};
    const struct request *request = run->request;
    if (!request->has_typed_args || request->kind == JOB_COMMAND)
        return NULL;
    for (size_t i = 0; i < LENGTH(options); i++)
        if (list_has(&request->args, options[i]) &&
            (recommends(&run->result->hints, options[i]) || recommends(&run->result->warnings, options[i])))
            return arena_format("the %s that you gave went to the job; sbxrun's own options go before %s",
                                options[i], request->name ? "the job file" : "-c");
    return NULL;
}

static const char *for_large_file(const struct run *run)
{
    const struct capture *err = &run->result->err;
    if (!printed(err, "Read-only file system") && !printed(err, "resource busy"))
        return NULL;
    FOR_EACH (cover, run->in_place.covers)
        if (cover->cause == FOR_SIZE && hint_can_name(path_name(cover->path)) &&
            printed(err, path_name(cover->path)))
            return arena_format(
                "%s is read-only, since it cannot be saved for --undo; raise workdir.undo_size (a file may "
                "take a sixteenth of it), or name its folder in workdir.unsaved",
                hint_quote(path_name(cover->path)));
    return NULL;
}

static void add_for_outcome(const struct run *run)
{
    const struct result *result = run->result;
    if (!result->isolation) {
        if (result->status == STATUS_ERROR)
            hints_add_for_request(run->request, run->result);
        return;
    }
    hints_for_protected(run, &result->err);
    hints_for_protected(run, &result->out);
    /* LibreOffice, for one, reports a missing file and exits 0. */
    if (result->status == STATUS_OK && run->request->kind == JOB_COMMAND &&
        (printed(&result->err, "error") || printed(&result->out, " error")))
        hint_add(run, hint_for_missing_argument(run));
    if (result->status == STATUS_OK && !result->hints.count)
        hint_add(run, for_lost_product(run));
    if (result->status == STATUS_OK || result->status == STATUS_CANCELLED ||
        result->status == STATUS_OUTPUT_REJECTED)
        return;
    hint_add(run, for_ceiling(run));
    hint_add(run, for_stack(run));
    hint_add(run, for_slow_printing(run));
    /* A job may retry a host until the timeout, but no host explains another ceiling. */
    bool host_may_matter = !result->in_build && (result->status == STATUS_TIMEOUT || !for_ceiling(run));
    for (size_t i = 0; host_may_matter && i < result->blocked.count; i++)
        if (result->blocked.attempts[i].kind == BLOCKED_NETWORK && result->hints.count < MAX_HINTS / 2)
            hint_add(run, for_blocked_host(run, result->blocked.attempts[i].detail));
    if (result->status != STATUS_FAILED && result->status != STATUS_SIGNALED)
        return;
    const char *large = for_large_file(run);
    hint_add(run, large);
    if (!large)
        hints_from_output(run, &result->err);
    if (!result->hints.count)
        hints_from_output(run, &result->out);
    if (!result->hints.count)
        hint_add(run, hint_for_missing_argument(run));
}

void hints_add(const struct run *run)
{
    hint_add(run, hint_for_terminal(run));
    add_for_outcome(run);
    hint_add(run, ports_hint(run));
    hint_add(run, for_late_option(run));
}
