/* The #! line of a job file whose suffix no profile has. */
#pragma once

#include "policy/profile/profile.h"

struct shebang {
    const char *profile; /* the name of the one for its language, or of base; NULL if there is no such line */
    const char *program; /* as it is written */
    const char *path;    /* of the job file */
    bool is_known;       /* as a language's */
    string_list arguments, variables;
    bool keeps_options; /* the profile's own options suit the program */
};

/* A file that cannot be read has no line. */
int shebang_read(const char *path, struct shebang *line, struct error *error);
/* Makes the line's command the profile's interpreter. Does nothing if there is no line. */
int shebang_apply(const struct shebang *line, struct profile *profile, struct error *error);
