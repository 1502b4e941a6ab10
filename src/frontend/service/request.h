/* The requests of --batch and --mcp: what they share, how they start, and their output subfolders. */
#pragma once

#include "frontend/cli/options.h"
#include "frontend/service/spawner.h"
#include "frontend/service/template.h"
#include "run/standby_pool.h"
#include "util/clock.h"

/* What is the same for every request. */
struct service {
    const struct options *options;
    struct profile profile;
    string_list others_data;
    bool wants_content, preloads;
    struct pool pool;
    struct spawner spawner;
    struct template_state template;
    bool has_said_preload_failed;
};

/* `name` is as for options_load_profile. */
int service_open(struct service *service, const struct options *options, const char *name,
                 struct error *error);
struct work_order;
void service_start(struct service *service, struct worker *worker, const struct work_order *order);
void service_fill_standbys(struct service *service, size_t free_slots);
json_t *service_finish(struct service *service, struct worker *worker);

json_t *batch_request_parse(struct bytes line, struct error *error);

/* Hands out the requests' subfolders. */
struct subfolders {
    int parent;
    const char *path;
    nanoseconds started;
};

int subfolders_open(struct subfolders *subfolders, const struct output_settings *contract,
                    struct error *error);
int subfolders_claim(const struct subfolders *subfolders, const json_t *id, uint64_t line,
                     struct buffer *path, struct error *error);
