#include "modes/desk.h"

#include "base/fd.h"
#include "base/path.h"
#include "guest/guest.h"
#include "modes/fields.h"
#include "output/output.h"
#include "session/session.h"

#include <string.h>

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
    if (work_order_make_request(service, &(struct work_order){.kind = ORDER_OPEN_SESSION}, request, error) <
        0)
        return -1;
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

/* All at once, so that the waits for keepers that do not answer do not add up. */
void desk_close(struct desk *desk)
{
    struct worker closers[MAX_CLIENT_SESSIONS];
    size_t count = 0;
    for (struct client_session *place = desk->sessions; place < desk->sessions + MAX_CLIENT_SESSIONS; place++)
        if (place->service)
            service_start(place->service, &closers[count++],
                          &(struct work_order){.kind = ORDER_CLOSE_SESSION, .session = place->id});
    while (count)
        json_decref(worker_wait(&closers[--count]));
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
        if (desk->sessions[i].service && *id && same(desk->sessions[i].id, id))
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
        if (*place->id && session_is_gone(place->id))
            return place;
    (void)fail(error, "%d sessions are open; end one with " TOOL_CLOSE, MAX_CLIENT_SESSIONS);
    return NULL;
}

int desk_check_open(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error)
{
    struct service *service = desk->services;
    struct client_session *place;
    if (fields_check(arguments, (const char *const[]){"profile", NULL}, error) < 0 ||
        find_service(desk, arguments, &service, error) < 0 || !(place = find_free_place(desk, error)))
        return -1;
    *place = (struct client_session){.service = service};
    *ticket = (struct ticket){.kind = ORDER_OPEN_SESSION, .place = place, .service = service};
    return 0;
}

int desk_check_close(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error)
{
    const char *id = "";
    struct client_session *session;
    if (fields_check(arguments, (const char *const[]){"session", NULL}, error) < 0 ||
        field_text(arguments, "session", &id, error) < 0 || !(session = find_session(desk, id, error)))
        return -1;
    *ticket = (struct ticket){.kind = ORDER_CLOSE_SESSION, .service = session->service};
    session->service = NULL;
    memcpy(ticket->session, session->id, sizeof ticket->session);
    return 0;
}
