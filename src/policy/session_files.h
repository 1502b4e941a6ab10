/* Specs for moving files between the host and an open session. They have no view and no command. */
#pragma once

#include "policy/policy.h"

/* What git and the rule for secrets say of the session's work tree as it is now. */
int policy_make_for_session_tree(struct policy *policy, const struct request *request, struct error *error);
/* The same for an input, which the spec then has as its work tree. */
int policy_make_for_session_input(struct policy *policy, const struct request *request,
                                  const struct input *input, struct error *error);
