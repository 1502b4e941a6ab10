#include "modes/desk.h"

#include "base/fd.h"
#include "base/path.h"
#include "guest/guest.h"
#include "modes/fields.h"
#include "output/output.h"
#include "session/session.h"

#include <string.h>

static struct request files_request(const struct service *service)
{
    struct request request = options_common_request(service->options);
    request.kind = JOB_NONE;
    request.profile = service->profile;
    request.others_data = service->others_data;
    return request;
}

/* The plan is made so that a mistake stops the server as it starts, and not each call. */
static int add_offer(struct desk *desk, const struct options *options, const char *reference,
                     struct error *error)
{
    struct service *service = &desk->services[desk->count];
    struct request *request = keep_zeroed(sizeof *request);
    struct plan *plan = keep_zeroed(sizeof *plan);
    const char *name = path_name(reference);
    name = keep_bytes(name, strlen(name) - (ends_with(name, ".ini") ? strlen(".ini") : 0));
    scoped_fd output = -1;
    if (service_open(service, options, reference, error) < 0)
        return -1;
    if (!service->profile.interpreter.value)
        return fail(error, "the profile %s has no run.interpreter, so it cannot run code; choose another",
                    reference);
    for (size_t i = 0; i < desk->count; i++)
        if (same(desk->offers[i].name, name))
            return fail(error, "two profiles are named %s; rename one", name);
    service->wants_content = true;
    *request = files_request(service);
    desk->offers[desk->count++] = (struct offer){name, plan};
    enum isolation isolation = (enum isolation)service->profile.isolation.value;
    if (isolation != ISOLATION_NAMESPACE &&
        guest_describe(&service->profile, isolation, &(const char *){NULL}, error) < 0)
        return -1;
    return plan_make(plan, request, false, error) < 0
               ? -1
               : output_open_destination(&service->profile.output, &output, error);
}

int desk_open(struct desk *desk, const struct options *options, struct error *error)
{
    static const char *fallback[] = {"python"};
    string_list references = options->profiles.count ? options->profiles : (string_list){fallback, 1};
    *desk = (struct desk){.services = keep_zeroed(references.count * sizeof *desk->services),
                          .offers = keep_zeroed(references.count * sizeof *desk->offers)};
    FOR_EACH (reference, references)
        if (add_offer(desk, options, *reference, error) < 0)
            return -1;
    for (size_t i = 0; i < desk->count; i++)
        for (size_t other = 0; other < desk->count; other++) {
            PUSH(desk->services[i].others_data, desk->services[other].profile.output.dir.value);
            PUSH(desk->services[i].others_data, desk->services[other].profile.log.dir.value);
        }
    return 0;
}

void desk_close(struct desk *desk)
{
    struct error ignored;
    for (size_t i = 0; i < desk->count; i++)
        pool_close(&desk->services[i].pool);
    for (size_t i = 0; i < MAX_CLIENT_SESSIONS; i++)
        if (desk->sessions[i].service)
            session_close(desk->sessions[i].id, &ignored);
}

/* Leaves `*service` as it is if no profile is named. */
static int find_service(const struct desk *desk, const json_t *arguments, struct service **service,
                        struct error *error)
{
    const char *name = NULL;
    scoped_buffer all = {0};
    if (field_text(arguments, "profile", &name, error) < 0)
        return -1;
    for (size_t i = 0; name && i < desk->count; i++) {
        if (same(desk->offers[i].name, name)) {
            *service = &desk->services[i];
            return 0;
        }
        buffer_format(&all, "%s%s", i ? ", " : "", desk->offers[i].name);
    }
    return name ? fail(error, "there is no profile \"%.100s\"; choose from %s", name, buffer_text(&all)) : 0;
}

static struct client_session *find_session(struct desk *desk, const char *id, struct error *error)
{
    for (size_t i = 0; i < MAX_CLIENT_SESSIONS; i++)
        if (desk->sessions[i].service && same(desk->sessions[i].id, id))
            return &desk->sessions[i];
    (void)fail(error, "there is no session \"%.64s\"; get one from " TOOL_OPEN, id);
    return NULL;
}

int desk_check_run(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error)
{
    struct bytes code = {0}, input;
    const char *id = "";
    const struct client_session *session = NULL;
    if (fields_check(arguments, (const char *const[]){"code", "profile", "stdin", "session", NULL}, error) <
            0 ||
        field_bytes(arguments, "code", &code, error) < 0 ||
        field_bytes(arguments, "stdin", &input, error) < 0 ||
        field_text(arguments, "session", &id, error) < 0 ||
        (*id && !(session = find_session(desk, id, error))))
        return -1;
    if (!code.data)
        return fail(error, "give the program in \"code\"");
    *ticket = (struct ticket){.service = session ? session->service : desk->services};
    if (find_service(desk, arguments, &ticket->service, error) < 0)
        return -1;
    /* A profile of the operator's own may have rules that the session's lacks. */
    if (session && ticket->service != session->service &&
        !starts_with(ticket->service->profile.source, "built-in "))
        return fail(error, "the session was opened with another profile; open one with this");
    if (session)
        memcpy(ticket->session, session->id, sizeof ticket->session);
    ticket->output_parent = (session ? session->service : ticket->service)->profile.output.dir.value;
    ticket->fields = json_pack("{sO sO*}", "code", json_object_get(arguments, "code"), "stdin",
                               json_object_get(arguments, "stdin"));
    return 0;
}

static struct client_session *find_free_place(struct desk *desk, struct error *error)
{
    for (struct client_session *place = desk->sessions; place < desk->sessions + MAX_CLIENT_SESSIONS; place++)
        if (!place->service)
            return place;
    for (struct client_session *place = desk->sessions; place < desk->sessions + MAX_CLIENT_SESSIONS; place++)
        if (session_describe(place->id, &(struct session_facts){0}, error) < 0)
            return place;
    (void)fail(error, "%d sessions are open; end one with " TOOL_CLOSE, MAX_CLIENT_SESSIONS);
    return NULL;
}

json_t *desk_open_session(struct desk *desk, json_t *arguments, struct error *error)
{
    struct service *service = desk->services;
    struct client_session *place;
    if (fields_check(arguments, (const char *const[]){"profile", NULL}, error) < 0 ||
        find_service(desk, arguments, &service, error) < 0 || !(place = find_free_place(desk, error)))
        return NULL;
    struct request request = files_request(service);
    place->service = NULL;
    if (session_open(&request, true, place->id, error) < 0)
        return NULL;
    place->service = service;
    json_t *answer = answer_with_text(place->id, false);
    json_object_set_new(answer, "structuredContent", json_pack("{ss}", "session", place->id));
    return answer;
}

int desk_check_close(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error)
{
    const char *id = "";
    struct client_session *session;
    if (fields_check(arguments, (const char *const[]){"session", NULL}, error) < 0 ||
        field_text(arguments, "session", &id, error) < 0 || !(session = find_session(desk, id, error)))
        return -1;
    session->service = NULL;
    *ticket = (struct ticket){0};
    memcpy(ticket->session, session->id, sizeof ticket->session);
    return 0;
}

json_t *desk_close_session(const struct ticket *ticket)
{
    struct error error;
    bool has_failed = session_close(ticket->session, &error) < 0;
    return answer_with_text(has_failed ? error.text : "closed", has_failed);
}
