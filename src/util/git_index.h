/* Reads the entries of a git index, as gitformat-index(5) gives them. A job may have written it, and starting
 * git for each command would take too long. */
#pragma once

#include "util/pack.h"

struct index_reader {
    struct unpacker in; /* it has failed if the file ends within an entry */
    uint32_t version, count;
    size_t id_size;
    struct bytes fields; /* of the last entry: its mode, and all from there up to its name */
    struct buffer name;  /* the caller frees it */
};

enum { INDEX_MODE_TO_ID = 16 };

/* Returns false if git would refuse the header. */
bool index_start(struct index_reader *reader, struct bytes index, size_t id_size);
/* Returns false if the entry is cut short or malformed. */
bool index_next(struct index_reader *reader);
uint32_t index_number(const char *bytes);

/* Whether checking it out writes only within the work tree, and not in a .git. git tests a path when it adds
 * one, and not when it reads the index. */
bool index_stays_in_tree(struct bytes index, size_t id_size);
