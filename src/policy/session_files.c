/* Asks again what is hidden in a session's work tree or input, which may have changed since it was copied. */
#include "policy/session_files.h"

#include "policy/secrets/search.h"
#include "policy/secrets/tracked.h"
#include "util/path.h"

/* The job's repository has been made already, and must not be made again. */
static void start(struct policy *policy, const struct request *request, const char *top)
{
    struct request *own = memcpy(arena_alloc(sizeof *own), request, sizeof *own);
    own->profile.workdir.git.value = false;
    *policy = (struct policy){.request = own,
                              .job = job_spec_of(request),
                              .spec = {.job_folder = request->session->job_folder,
                                       .limits = limits_of(&request->profile),
                                       .identity = request->session->identity,
                                       .workspace.top = top}};
    exclusions_find(policy);
}

static int find_secrets(struct policy *policy, const struct tree_facts *facts, const char *within,
                        struct error *error)
{
    struct workspace_spec *workspace = &policy->spec.workspace;
    struct secret_search search = {.policy = policy, .folder = workspace->top, .prefix = "", .facts = facts};
    int outcome = secret_search_run(&search, within, error);
    secret_search_end(&search, &workspace->hidden);
    return outcome;
}

int policy_make_for_session_tree(struct policy *policy, const struct request *request, struct error *error)
{
    const struct session *session = request->session;
    struct sandbox_spec *spec = &policy->spec;
    struct tree_facts facts = {0};
    start(policy, request, session->work_tree);
    spec->workspace.folder = session->is_staged ? NULL : session->work_tree;
    spec->workspace.git = git_find(session->work_tree);
    spec->changes = changes_spec_of(request);
    if (request->patch_path && !spec->workspace.git)
        return fail(error, "--diff needs git, which was not found on PATH; install it");
    if (repository_read(policy, &facts, error) < 0)
        return -1;
    spec->changes.has_repository = facts.is_known;
    spec->changes.tracked = facts.tracked;
    spec->changes.ignored = facts.ignored;
    if (!session->is_staged)
        return find_secrets(policy, &facts, "", error);
    spec->workspace.hidden.exempt = session->exempt;
    spec->workspace.hidden.found = session->found;
    return 0;
}

int policy_make_for_session_input(struct policy *policy, const struct request *request,
                                  const struct input *input, struct error *error)
{
    start(policy, request, input->is_folder ? input->source : path_parent(input->source));
    /* A file that the caller has named is given whatever it holds. */
    return input->is_folder || input->was_listed
               ? find_secrets(policy, NULL, input->is_folder ? "" : path_name(input->source), error)
               : 0;
}
