/* Asks git which objects some tips reach, and to pack them. A list of objects has one id on each line. */
#pragma once

#include "policy/history/history.h"

/* These add what `tips` reach and `known` do not. */
int objects_list(const struct history *history, const string_list *tips, const string_list *known,
                 struct buffer *ids, struct error *error);
/* The ids of the hidden files, in the index too. The list ends up sorted. */
int objects_find_hidden(const struct history *history, const string_list *known, string_list *ids,
                        struct error *error);

/* Adds what the index has and HEAD has not. */
int objects_list_staged(const struct history *history, struct buffer *ids, struct error *error);
/* Whether the history still has all that these earlier tips reach. */
bool objects_are_reached(const struct history *history, const string_list *earlier);
/* The commit that lies well before HEAD, or NULL. */
const char *objects_find_old_commit(const struct history *history);
void objects_remove(struct buffer *ids, const string_list *sorted);
bool has_id(const string_list *sorted, const char *id);
/* Makes a folder of objects at this path, which must not exist. */
int objects_pack(const struct history *history, const struct buffer *ids, const char *folder,
                 struct error *error);
