/* Loads the profiles that the MCP server offers, and checks the arguments of each tool call. */
#include "frontend/mcp/dispatch.h"

#include "frontend/service/fields.h"
#include "output/output.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/path.h"

#include <stdio.h>
#include <string.h>

/* Makes a spec now, so that a bad profile stops the server at start-up instead of failing each call. */
static int add_profile(struct dispatch *dispatch, const struct options *options, const char *reference,
                       struct error *error)
{
    struct service *service = &dispatch->services[dispatch->count];
    struct request *request = arena_alloc(sizeof *request);
    struct policy *policy = arena_alloc(sizeof *policy);
    const char *name = path_name(reference);
    name = arena_bytes(name, strlen(name) - (ends_with(name, ".ini") ? strlen(".ini") : 0));
    scoped_fd output = -1;
    if (service_open(service, options, reference, error) < 0)
        return -1;
    if (!service->profile.interpreter.value)
        return fail(error, "the profile %s has no run.interpreter, so it cannot run code; choose another",
                    reference);
    for (size_t i = 0; i < dispatch->count; i++)
        if (same(dispatch->offers[i].name, name))
            return fail(error, "two profiles are named %s; rename one", name);
    service->wants_content = true;
    if (work_order_make_request(service, &(struct work_order){.kind = ORDER_OPEN_SESSION}, request, error) <
        0)
        return -1;
    dispatch->offers[dispatch->count++] = (struct offer){.name = name, .policy = policy};
    enum isolation isolation = (enum isolation)service->profile.isolation.value;
    /* Every call of a live profile needs a session, so without one the server could only fail. */
    const struct request each_call = {.profile = service->profile,
                                      .keeps_files = service->profile.session.live.value};
    if (isolation_check(&each_call, error) < 0 ||
        isolation_describe(&service->profile, isolation, &(const char *){NULL}, error) < 0)
        return -1;
    return policy_make(policy, request, false, error) < 0
               ? -1
               : output_open_destination(&policy->job.output, &output, error);
}

/* Of the profiles that share files, the one with the most disk opens the session. That is the one which is
 * made for projects, and so gives a work tree its repository and dependencies. */
static size_t choose_workspace(const struct dispatch *dispatch, size_t own)
{
    const struct service *services = dispatch->services;
    size_t chosen = own;
    for (size_t i = dispatch->count; i-- > 0;)
        if (profiles_grant_same(&services[own].profile, &services[i].profile, &(const char *){NULL}) &&
            services[i].profile.limits.disk.value >= services[chosen].profile.limits.disk.value)
            chosen = i;
    return chosen;
}

static struct service *workspace_of(const struct dispatch *dispatch, const struct service *service)
{
    return &dispatch->services[dispatch->offers[service - dispatch->services].workspace];
}

static bool share_files(const struct dispatch *dispatch, const struct service *a, const struct service *b)
{
    return a->profile.session.live.value && workspace_of(dispatch, a) == workspace_of(dispatch, b);
}

int dispatch_open(struct dispatch *dispatch, const struct options *options, struct error *error)
{
    static const char *fallback[] = {"python"};
    string_list references = options->profiles.count ? options->profiles : (string_list){fallback, 1};
    *dispatch = (struct dispatch){.services = arena_alloc(references.count * sizeof *dispatch->services),
                                  .offers = arena_alloc(references.count * sizeof *dispatch->offers)};
    FOR_EACH (reference, references)
        if (add_profile(dispatch, options, *reference, error) < 0)
            return -1;
    for (size_t i = 0; i < dispatch->count; i++)
        dispatch->offers[i].workspace = choose_workspace(dispatch, i);
    for (size_t i = 0; i < dispatch->count; i++)
        for (size_t other = 0; other < dispatch->count; other++) {
            PUSH(dispatch->services[i].others_data, dispatch->services[other].profile.output.dir.value);
            PUSH(dispatch->services[i].others_data, dispatch->services[other].profile.log.dir.value);
        }
    return 0;
}

/* Closes the sessions in parallel, so that the waits for unresponsive session servers do not add up. */
void dispatch_close(struct dispatch *dispatch)
{
    struct worker closers[MAX_CLIENT_SESSIONS];
    size_t count = 0;
    for (size_t i = 0; i < MAX_CLIENT_SESSIONS; i++) {
        struct work_order order = {.kind = ORDER_CLOSE_SESSION, .session = dispatch->sessions[i].id};
        if (dispatch->sessions[i].service)
            service_start(dispatch->sessions[i].service, &closers[count++], &order);
    }
    while (count)
        json_decref(worker_wait(&closers[--count]));
}

/* Leaves `*service` as it is if no profile is named. */
static int find_service(const struct dispatch *dispatch, const json_t *arguments, struct service **service,
                        struct error *error)
{
    const char *name = NULL;
    scoped_buffer all = {0};
    if (field_text(arguments, "profile", &name, error) < 0)
        return -1;
    for (size_t i = 0; name && i < dispatch->count; i++) {
        if (same(dispatch->offers[i].name, name)) {
            *service = &dispatch->services[i];
            return 0;
        }
        buffer_format(&all, "%s%s", i ? ", " : "", dispatch->offers[i].name);
    }
    return name ? fail(error, "there is no profile \"%.100s\"; choose from %s", name, buffer_text(&all)) : 0;
}

static struct client_session *find_session(struct dispatch *dispatch, const char *id, struct error *error)
{
    for (size_t i = 0; i < MAX_CLIENT_SESSIONS; i++)
        if (dispatch->sessions[i].service && *id && same(dispatch->sessions[i].id, id))
            return &dispatch->sessions[i];
    (void)fail(error, "there is no session \"%.64s\"; get one from " TOOL_OPEN, id);
    return NULL;
}

static struct client_session *find_free_entry(struct dispatch *dispatch, struct error *error)
{
    for (size_t i = 0; i < MAX_CLIENT_SESSIONS; i++)
        if (!dispatch->sessions[i].service)
            return &dispatch->sessions[i];
    for (size_t i = 0; i < MAX_CLIENT_SESSIONS; i++)
        if (*dispatch->sessions[i].id && session_is_gone(dispatch->sessions[i].id))
            return &dispatch->sessions[i];
    (void)fail(error, "%d sessions are open; end one with " TOOL_CLOSE, MAX_CLIENT_SESSIONS);
    return NULL;
}

static struct client_session *find_implicit_session(struct dispatch *dispatch, const struct service *service)
{
    for (size_t i = 0; i < MAX_CLIENT_SESSIONS; i++)
        if (dispatch->sessions[i].service == workspace_of(dispatch, service) &&
            dispatch->sessions[i].is_implicit)
            return &dispatch->sessions[i];
    return NULL;
}

/* It is opened here and now, so that the calls which follow are its steps in their order. */
static struct client_session *use_implicit_session(struct dispatch *dispatch, struct tool_call *call,
                                                   struct error *error)
{
    struct client_session *entry = find_implicit_session(dispatch, call->service);
    if (entry && !session_is_gone(entry->id))
        return entry;
    call->replaces_session = entry;
    if (!entry && !(entry = find_free_entry(dispatch, error)))
        return NULL;
    struct worker opener;
    struct service *service = workspace_of(dispatch, call->service);
    service_start(service, &opener, &(struct work_order){.kind = ORDER_OPEN_SESSION});
    scoped_json result = worker_wait(&opener);
    if (!same(json_field_text(result, "status"), "ok")) {
        (void)fail(error, "%s", json_field_text(result, "message"));
        return NULL;
    }
    *entry = (struct client_session){.service = service, .is_implicit = true};
    snprintf(entry->id, sizeof entry->id, "%s", json_field_text(result, "id"));
    return entry;
}

static int check_run(struct dispatch *dispatch, json_t *arguments, struct tool_call *call,
                     struct error *error)
{
    static const char *const known[] = {"code", "profile", "stdin", "session", "timeout", NULL};
    struct bytes code = {0}, input;
    const char *id = "";
    const struct client_session *session = NULL;
    if (fields_check(arguments, known, error) < 0 || field_bytes(arguments, "code", &code, error) < 0 ||
        field_bytes(arguments, "stdin", &input, error) < 0 ||
        field_text(arguments, "session", &id, error) < 0 ||
        (*id && !(session = find_session(dispatch, id, error))))
        return -1;
    if (!code.data)
        return fail(error, "give the program in \"code\"");
    *call = (struct tool_call){.service = session ? session->service : dispatch->services};
    if (find_service(dispatch, arguments, &call->service, error) < 0)
        return -1;
    if (!session && call->service->profile.session.live.value &&
        !(session = use_implicit_session(dispatch, call, error)))
        return -1;
    /* An operator's own profile may have restrictions that the session's profile lacks. */
    if (session && call->service != session->service && !is_built_in(call->service->profile.source_kind) &&
        !share_files(dispatch, call->service, session->service))
        return fail(error, "the session was opened with another profile; open one with this");
    if (session)
        memcpy(call->session, session->id, sizeof call->session);
    call->output_parent =
        (session && !share_files(dispatch, call->service, session->service) ? session->service
                                                                            : call->service)
            ->profile.output.dir.value;
    call->fields =
        json_pack("{sO sO* sO*}", "code", json_object_get(arguments, "code"), "stdin",
                  json_object_get(arguments, "stdin"), "timeout", json_object_get(arguments, "timeout"));
    return 0;
}

static int check_open(struct dispatch *dispatch, json_t *arguments, struct tool_call *call,
                      struct error *error)
{
    struct service *service = dispatch->services;
    struct client_session *entry;
    if (fields_check(arguments, (const char *const[]){"profile", NULL}, error) < 0 ||
        find_service(dispatch, arguments, &service, error) < 0 || !(entry = find_free_entry(dispatch, error)))
        return -1;
    *entry = (struct client_session){.service = service};
    *call = (struct tool_call){.kind = ORDER_OPEN_SESSION, .new_session = entry, .service = service};
    return 0;
}

static int check_close(struct dispatch *dispatch, json_t *arguments, struct tool_call *call,
                       struct error *error)
{
    const char *id = "";
    struct client_session *session;
    struct service *service = dispatch->services;
    if (fields_check(arguments, (const char *const[]){"session", "profile", NULL}, error) < 0 ||
        field_text(arguments, "session", &id, error) < 0 ||
        find_service(dispatch, arguments, &service, error) < 0)
        return -1;
    if (!*id && service->profile.session.live.value && !find_implicit_session(dispatch, service))
        return fail(error, "nothing has run in that profile yet, so its next call starts afresh anyway");
    session = *id ? NULL : find_implicit_session(dispatch, service);
    if (!session && !(session = find_session(dispatch, id, error)))
        return -1;
    *call = (struct tool_call){.kind = ORDER_CLOSE_SESSION, .service = session->service};
    session->service = NULL;
    memcpy(call->session, session->id, sizeof call->session);
    return 0;
}

static int check_transfer(struct dispatch *dispatch, json_t *arguments, struct tool_call *call,
                          struct error *error)
{
    const char *id = "", *path = "";
    const struct client_session *session = NULL;
    *call = (struct tool_call){.kind = ORDER_TRANSFER_FILE, .service = dispatch->services};
    for (size_t i = dispatch->count; i-- > 0;)
        if (dispatch->services[i].profile.session.live.value)
            call->service = &dispatch->services[i];
    if (field_text(arguments, "path", &path, error) < 0 || field_text(arguments, "session", &id, error) < 0 ||
        find_service(dispatch, arguments, &call->service, error) < 0)
        return -1;
    if (!*path)
        return fail(error, "give the file in \"path\"");
    if (!*id && !call->service->profile.session.live.value)
        return fail(error, "files last only in a session; get one from " TOOL_OPEN
                           ", and pass it here and to " TOOL_RUN);
    if (!(session = *id ? find_session(dispatch, id, error) : use_implicit_session(dispatch, call, error)))
        return -1;
    memcpy(call->session, session->id, sizeof call->session);
    call->fields = json_incref(arguments);
    return 0;
}

static int check_write(struct dispatch *dispatch, json_t *arguments, struct tool_call *call,
                       struct error *error)
{
    struct bytes text = {0}, encoded = {0};
    if (fields_check(arguments, (const char *const[]){"path", "text", "base64", "session", "profile", NULL},
                     error) < 0 ||
        field_bytes(arguments, "text", &text, error) < 0 ||
        field_bytes(arguments, "base64", &encoded, error) < 0)
        return -1;
    return !text.data == !encoded.data ? fail(error, "give the content in either \"text\" or \"base64\"")
                                       : check_transfer(dispatch, arguments, call, error);
}

static int check_read(struct dispatch *dispatch, json_t *arguments, struct tool_call *call,
                      struct error *error)
{
    return fields_check(arguments, (const char *const[]){"path", "session", "profile", NULL}, error) < 0
               ? -1
               : check_transfer(dispatch, arguments, call, error);
}

dispatch_check *dispatch_check_for(const char *tool)
{
    return same(tool, TOOL_RUN)     ? check_run
           : same(tool, TOOL_OPEN)  ? check_open
           : same(tool, TOOL_WRITE) ? check_write
           : same(tool, TOOL_READ)  ? check_read
                                    : check_close;
}
