/* The profiles that a batch's requests can choose from: one for each -p. */
#pragma once

#include "frontend/service/request.h"

struct offers {
    size_t count;
    struct service *services;
    struct batch_offer {
        const char *reference; /* as -p gave it; NULL if there is no -p */
        const char *name;      /* without its folder and suffix */
        const char *failure;   /* why it cannot be used; or NULL */
        bool preloads;         /* once a request has named it */
    } * items;
    struct service *usual; /* the last, for a request that names none */
};

int offers_open(struct offers *offers, const struct options *options, struct error *error);
/* Returns NULL if the request's `profile` cannot be had. */
struct service *offers_choose(struct offers *offers, const json_t *fields, struct error *error);
