/* Tells whether one file holds a secret, from its name and its content. */
#pragma once

#include "policy/secrets/clean_files.h"
#include "util/walk.h"

/* These return 1 or 0, or -1 with errno set. A file that has gone, or that the caller cannot read, gives 0.
 */

/* It reads only a small file. `path` has the folders whose names may say what the file is. */
int file_holds_secret(struct clean_files *clean, const struct walk_entry *entry, const char *path);
/* For a file of settings, of up to 8M. Anything larger, or not text, counts as a secret if `must_be_text`. */
int settings_hold_secret(struct clean_files *clean, const struct walk_entry *entry, bool must_be_text);
/* For a file of an HTTP cache, which has its headers at the end. */
int request_holds_secret(struct clean_files *clean, const struct walk_entry *entry);
/* Whether it has certificates and nothing else. They are public, whatever the file is called. */
int file_is_certificates(struct clean_files *clean, const struct walk_entry *entry);

/* Whether the name says that the file is a secret, as in prod.env or secrets/db. */
bool path_names_secret(const char *path);
/* The name of the file that this one is an editor's or a tool's copy of; or NULL. */
const char *original_name(const char *name);
/* The text of a file of settings without its secrets; or NULL if they cannot be taken out. */
const char *file_without_secrets(const char *path);
/* Whether conda's record of the package of the same name has the digest of this file, such as ssl/openssl.cnf
 * with its sample passwords. */
bool file_is_as_conda_installed(const char *path);
