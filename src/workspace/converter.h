/* Has git convert files as a checkout does: line endings, ident and working-tree-encoding. */
#pragma once

#include "util/temporary_folder.h"
#include "workspace/index_file.h"

/* What the attributes say of one file. */
struct conversion {
    bool is_built_in;
    const char *filter; /* or NULL */
};

struct converter {
    const char *git;
    const struct checkout_spec *checkout;
    struct temporary_folder folder; /* it has no path if no file can need converting */
    struct conversion *conversions; /* for each record */
};

/* Follow it with converter_end, also if it fails. */
int converter_start(struct converter *converter, const index_records *records, struct error *error);
/* Each path ends with a NUL. Returns a folder that has the converted files. */
int converter_run(const struct converter *converter, const struct buffer *paths, struct error *error);
void converter_end(struct converter *converter);
