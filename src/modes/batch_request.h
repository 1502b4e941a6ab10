/* One line of a batch. */
#pragma once

#include "base/clock.h"
#include "cli/options.h"
#include "report/json.h"

struct batch_request {
    const struct options *options;
    const struct profile *profile;
    json_t *fields;
    const char *output_folder; /* or NULL */
};

json_t *batch_request_parse(struct bytes line, struct error *error);
/* A request_maker. */
int batch_request_make(void *batch_request, struct request *request, struct error *error);

/* Hands out the requests' subfolders. */
struct subfolders {
    int parent;
    const char *path;
    nanoseconds started;
};

int subfolders_open(struct subfolders *subfolders, const struct output_contract *contract,
                    struct error *error);
int subfolders_claim(const struct subfolders *subfolders, const json_t *id, uint64_t line,
                     struct buffer *path, struct error *error);
