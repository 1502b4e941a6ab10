/* The system of run.root: an image under an overlay, and nothing of the host's. */
#include "policy/system/system.h"

#include "policy/clients/clients.h"
#include "policy/secrets/tracked.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/units.h"

#include <elf.h>
#include <link.h>
#include <stdlib.h>

int system_choose(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    const struct text_setting *root = &request->profile.root;
    if (request->session)
        policy->image = request->session->image;
    else if (root->value &&
             (image_open(root->value, &policy->image, error) < 0 || image_check_folder(policy, error) < 0))
        return fail_within(error, "%s", root->origin.place);
    return 0;
}

bool system_has_program(const struct profile *profile, const char *name)
{
    struct policy policy = {.request = &(struct request){.profile = *profile}};
    struct error ignored;
    return system_choose(&policy, &ignored) == 0 &&
           system_of(&policy)->find_program(&policy, name, &name, &ignored) == 0;
}

static const char *locate_file(const struct policy *policy, const char *path)
{
    struct policy as_unpacked = {.request = &(struct request){.session = NULL}, .image = policy->image};
    struct stat status;
    const char *real = image_resolve(&as_unpacked, path, &status);
    return real && S_ISREG(status.st_mode) ? path_join(policy->image.folder, real + 1) : NULL;
}

static bool is_plain_folder(const struct policy *policy, const char *path)
{
    struct stat status;
    const char *real = image_resolve(policy, path, &status);
    return real && same(real, path) && S_ISDIR(status.st_mode);
}

/* What is generated in it is read-only, as on the host's system, and no two sandboxes share it. */
static void add_generated_folder(struct policy *policy, const char *target)
{
    PUSH(policy->spec.view,
         (struct view_entry){
             .kind = VIEW_GENERATED_FOLDER, .target = target, .reason = "system", .is_folder = true});
}

static int add_to_view(struct policy *policy, struct error *error)
{
    (void)error;
    view_add_sandbox_own(policy);
    static const char *const folders[] = {"/dev", "/sys", "/etc/sbxrun", STEP_FOLDER};
    for (size_t i = 0; i < LENGTH(folders); i++)
        add_generated_folder(policy, folders[i]);
    if (works_in_place(policy->request))
        add_generated_folder(policy, COVERS_FOLDER);
    /* /tmp stays a folder of the scratch, where a session's tools look for it. */
    const char *tmp = path_join(policy->image.folder, "tmp");
    if (!policy->request->session && is_plain_folder(policy, "/tmp") && names_in(tmp).count)
        FOR_EACH (entry, policy->spec.view)
            if (same(entry->target, "/tmp"))
                entry->original = tmp, entry->reason = "run.root";
    return 0;
}

/* Whether the job finds something other than the image at this path. */
static bool is_covered(const struct policy *policy, const char *path)
{
    FOR_EACH (entry, policy->spec.view)
        if (!same(entry->target, "/") && path_within(path, entry->target))
            return true;
    return path_within(path, policy->spec.job_folder);
}

static int expose_program(struct policy *policy, const char *name, const char **path, struct error *error)
{
    *path = name;
    if (strchr(name, '/') && (name[0] != '/' || is_covered(policy, path_tidy(name))))
        return 0;
    return image_find_program(policy, name, path, error);
}

static int refuse_tools(struct policy *policy, struct error *error)
{
    FOR_EACH (tool, policy->request->profile.tools)
        if (!is_built_in(tool->origin.kind) && !same(tool->value, "auto"))
            return fail(error,
                        "%s: run.tools brings the host's %s, and a job with run.root gets no program of the "
                        "host's; use an image that has it",
                        tool->origin.place, tool->value);
    return 0;
}

/* At the caller's path it could hide the image's /root. */
static const char *keep_home(struct policy *policy)
{
    (void)policy;
    return HOME_FOLDER;
}

/* The job's line goes first, since the image may have another user with its id. */
static int keep_users(const struct policy *policy, struct view_entry *file, struct error *error)
{
    const char *host = locate_file(policy, file->target), *own = strstr(file->source, "\n" SANDBOX_NAME ":");
    scoped_buffer text = {.limit = 16 * MIB};
    if (!host || !own)
        return 0;
    if (buffer_read_file(&text, AT_FDCWD, host) < 0)
        return fail_errno(error,
                          "run.root: cannot read the image's %s, which must be readable and within 16M",
                          file->target);
    file->source = arena_format("%.*s\n%s", (int)strcspn(own + 1, "\n"), own + 1, buffer_text(&text));
    return 0;
}

/* A folder on the way to a mount takes the place of the image's link, and no system runs without its /lib. */
static int check_links(const struct policy *policy, const char *target, const char *reason,
                       struct error *error)
{
    struct stat status;
    const char *folder = path_parent(target), *real = NULL;
    while (!same(folder, "/") && !(real = image_resolve(policy, folder, &status)))
        folder = path_parent(folder);
    if (real && !same(real, folder) && !is_covered(policy, folder))
        return fail(error, "%s: %s lies behind a link of the image; mount it within %.300s", reason, target,
                    real);
    return 0;
}

/* The job file does not count. */
static bool has_inputs(const struct sandbox_spec *spec)
{
    return spec->inputs.count > 1 ||
           (spec->inputs.count && !(spec->job_file && same(spec->job_file, spec->inputs.items[0].target)));
}

int image_choose_folder(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    struct sandbox_spec *spec = &policy->spec;
    struct stat status = {.st_mode = S_IFDIR};
    const char *named = request->session ? request->session->image_start : policy->image.workdir;
    if (spec->workspace.top)
        return 0;
    const char *real = named ? image_resolve(policy, named, &status) : NULL;
    /* As in a container, a missing one is made; but not once a session has started. */
    const char *folder = real ? real : request->session ? NULL : named;
    bool is_in_image = folder && S_ISDIR(status.st_mode) && !is_covered(policy, folder);
    bool is_usable = is_in_image || (real && S_ISDIR(status.st_mode) && path_within(real, "/tmp"));
    if (is_usable && !has_inputs(spec))
        spec->start_folder = folder;
    if (!spec->workspace.is_read_back)
        return 0;
    if (is_in_image && !same(folder, "/") && (spec->changes.is_wanted || spec->start_folder))
        spec->workspace.image_folder = folder;
    if (!spec->changes.is_wanted)
        return 0;
    if (!spec->workspace.image_folder || request->applies)
        return fail(error, "%s needs a work tree; give one with -C DIR or --staged%s",
                    request->applies ? "--apply" : "--diff",
                    !policy->image.folder ? ""
                    : request->applies    ? ". An image never changes, so use --diff for its working folder"
                                          : ", or use an image that has a working folder of its own");
    spec->workspace.git = git_find(policy->image.folder);
    return spec->workspace.git ? 0 : fail(error, "--diff needs git, which was not found on PATH; install it");
}

static int add_settings(struct policy *policy, struct error *error)
{
    FOR_EACH (entry, policy->spec.view) {
        if (entry->is_asked_for && check_links(policy, entry->target, entry->reason, error) < 0)
            return -1;
        if (view_entry_is_fixed(policy, entry) &&
            (same(entry->target, "/etc/passwd") || same(entry->target, "/etc/group")) &&
            keep_users(policy, entry, error) < 0)
            return -1;
    }
    return image_add_root(policy, error);
}

/* pip needs nothing, since it can write where it would in a container. */
static int prepare_clients(struct policy *policy, const view *finished, struct error *error)
{
    (void)finished, (void)error;
    const char *top = policy->image.folder;
    string_list stores = {0};
    struct stat status;
    if (policy->spec.network.authorities)
        stores = paths_matching(top, "{usr/lib/jvm,usr/lib64/jvm,usr/java,usr/local,opt,opt/java}/*/"
                                     "{jre/lib,lib}/security");
    FOR_EACH (folder, stores) {
        const char *real = image_resolve(policy, path_join(*folder + strlen(top), "cacerts"), &status);
        if (real && S_ISREG(status.st_mode) && !is_covered(policy, real))
            PUSH(policy->spec.view, (struct view_entry){.kind = VIEW_COVER,
                                                        .target = real,
                                                        .source = "",
                                                        .reason = "network",
                                                        .is_java_trust_store = true});
    }
    return 0;
}

static bool is_static(const char *program)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) part;
    scoped_fd file = open(program, O_RDONLY | O_CLOEXEC);
    if (read_exactly(file, &header, sizeof header) < 0 || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (pread(file, &part, sizeof part, (off_t)(header.e_phoff + i * sizeof part)) != sizeof part ||
            part.p_type == PT_INTERP)
            return false;
    return true;
}

/* The engine runs in the job's view, outside the guest, and must load none of the image's code. */
static int expose_engine(struct policy *policy, const char **program, struct error *error)
{
    const char *source = *program;
    if (!is_static(source))
        return fail(error, "run.root needs a statically linked %s, as its makers release it; %s is not one",
                    path_name(source), source);
    *program = path_join("/sys/sbxrun", path_name(source));
    /* Nor must the guest's first process. */
    view_cover(policy, "/etc/ld.so.preload", false, "run.isolation");
    return view_bind(&policy->spec.view, source, *program, "run.isolation", error);
}

const struct system_ops image_system = {.add_to_view = add_to_view,
                                        .find_program = image_find_program,
                                        .expose_program = expose_program,
                                        .bring_tools = refuse_tools,
                                        .place_home = keep_home,
                                        .add_settings = add_settings,
                                        .prepare_clients = prepare_clients,
                                        .expose_engine = expose_engine,
                                        .locate_file = locate_file};
