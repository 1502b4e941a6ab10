/* A profile's template, as --batch and --mcp keep it: started, replaced, or given up. */
#pragma once

#include "run/worker.h"

struct template_state {
    bool is_wanted;
    size_t slots;
    struct worker current;        /* its pid is 0 while there is none */
    unsigned generation;          /* how many have been started */
    unsigned failures;            /* how many in a row have given no fork */
    ARRAY(struct worker) retired; /* these end with their last jobs */
    bool has_said_unfit;
};

struct service;
/* Says so if run.warm is set and cannot work. */
void template_open(struct service *service);
/* Starts a template if one is wanted and there is none. Returns whether there is one. */
bool template_ensure(struct service *service);
/* Acts on what a worker reports of its try to fork. */
void template_hear(struct service *service, const struct worker *worker);
/* Once no job is running. */
void template_close(struct template_state *templates);
