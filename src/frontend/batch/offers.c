/* Loads a batch's profiles, and finds the one that a request names. An earlier -p may be there only to be
 * overridden by the last. So its faults are told only to a request that names it, and it has no standby until
 * one does. */
#include "frontend/batch/offers.h"

#include "frontend/service/fields.h"
#include "util/path.h"

#include <string.h>

static const char *short_name(const char *reference)
{
    const char *name = path_name(reference);
    return arena_bytes(name, strlen(name) - (ends_with(name, ".ini") ? strlen(".ini") : 0));
}

static int open_earlier(struct service *service, const struct service *usual, const char *reference,
                        struct error *error)
{
    if (service_open(service, usual->options, reference, error) < 0)
        return -1;
    const char *own = service->profile.output.dir.value, *shared = usual->profile.output.dir.value;
    if (own && !(shared && same(own, shared)))
        return fail(error, "the profile %s has an output.dir of its own, and a batch has only one; give -o",
                    reference);
    PUSH(service->others_data, shared);
    return 0;
}

int offers_open(struct offers *offers, const struct options *options, struct error *error)
{
    size_t count = MAX(options->profiles.count, 1);
    struct service *services = arena_alloc(count * sizeof *services);
    *offers =
        (struct offers){count, services, arena_alloc(count * sizeof *offers->items), &services[count - 1]};
    if (service_open(offers->usual, options, NULL, error) < 0)
        return -1;
    for (size_t i = 0; i < options->profiles.count; i++) {
        struct batch_offer *offer = &offers->items[i];
        offer->reference = options->profiles.items[i];
        offer->name = short_name(offer->reference);
        if (&services[i] != offers->usual &&
            open_earlier(&services[i], offers->usual, offer->reference, error) < 0)
            offer->failure = arena_string(error->text);
        offer->preloads = services[i].preloads;
        services[i].preloads &= &services[i] == offers->usual;
    }
    for (size_t i = 0; i < count; i++)
        for (size_t other = 0; other < count; other++)
            if (other != i && !offers->items[other].failure)
                PUSH(services[i].others_data, services[other].profile.log.dir.value);
    return 0;
}

/* What -p gave comes before a short name, and a later -p before an earlier one. */
static struct batch_offer *find(const struct offers *offers, const char *name)
{
    struct batch_offer *exact = NULL, *by_name = NULL;
    for (struct batch_offer *offer = offers->items; offer < offers->items + offers->count && offer->name;
         offer++) {
        exact = same(offer->reference, name) ? offer : exact;
        by_name = same(offer->name, name) ? offer : by_name;
    }
    return exact ? exact : by_name;
}

struct service *offers_choose(struct offers *offers, const json_t *fields, struct error *error)
{
    const char *name = NULL;
    if (field_text(fields, "profile", &name, error) < 0)
        return NULL;
    if (!name)
        return offers->usual;
    struct batch_offer *offer = find(offers, name);
    if (offer && !offer->failure) {
        struct service *service = &offers->services[offer - offers->items];
        service->preloads |= offer->preloads;
        offer->preloads = false;
        return service;
    }
    scoped_buffer all = {0};
    for (size_t i = 0; i < offers->count && offers->items[i].name; i++)
        buffer_format(&all, "%s%s", i ? ", " : ", or choose from ", offers->items[i].name);
    if (offer)
        (void)fail(error, "%s", offer->failure);
    else
        (void)fail(error, "the profile \"%.100s\" is not offered; add a -p for it to the command line%s",
                   name, buffer_text(&all));
    return NULL;
}
