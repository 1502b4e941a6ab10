/* The syntax inside a value (comments, quotes, words and paths), and the checks that the table of keys uses.
 */
#pragma once

#include "policy/profile/profile.h"

/* Ends the value at a '#' or ';' that follows white space and is outside quotes. */
void cut_comment(char *value);
char *trim(char *text);
/* Removes the quotes, if one pair encloses the whole value. */
const char *unquote(const char *value);
/* Splits as a shell does, with no expansion. */
int split_words(const char *command, string_list *words, struct error *error);
/* Expands "~/", and joins a relative path to the origin's folder. */
const char *origin_path(const struct origin *origin, const char *path);

struct mount_rule {
    const char *source, *target;
};
/* "SOURCE" or "SOURCE -> TARGET". */
struct mount_rule mount_rule_parse(const struct text_setting *setting);

int check_loader(struct text_setting *setting, struct error *error);
int check_suffix(struct text_setting *setting, struct error *error);
int check_mount(struct text_setting *setting, struct error *error);
int check_mount_pattern(struct text_setting *setting, struct error *error);
int check_hidden_pattern(struct text_setting *setting, struct error *error);
int check_relative_pattern(struct text_setting *setting, struct error *error);
int check_cgroup(struct text_setting *setting, struct error *error);
int check_command(struct text_setting *setting, struct error *error);
int check_optional_command(struct text_setting *setting, struct error *error);
int check_variable(struct text_setting *setting, struct error *error);
int check_variable_pattern(struct text_setting *setting, struct error *error);
int check_file_line(struct text_setting *setting, struct error *error);
int check_allow(struct text_setting *setting, struct error *error);
int check_exact_host(struct text_setting *setting, struct error *error);
int check_publish(struct text_setting *setting, struct error *error);
int check_upstream(struct text_setting *setting, struct error *error);
int check_header(struct text_setting *setting, struct error *error);
int check_plain(struct text_setting *setting, struct error *error);
int check_request_rule(struct text_setting *setting, struct error *error);
int check_variable_name(struct text_setting *setting, struct error *error);
int check_scheme(struct text_setting *setting, struct error *error);
