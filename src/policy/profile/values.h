/* The syntax inside a value: quotes, words, paths. */
#pragma once

#include "policy/profile/profile.h"

/* Cuts the line at a comment that follows white space and stands outside quotes. */
void cut_comment(char *value);
char *trim(char *text);
/* Without the quotes, if one pair encloses all of it. */
const char *unquote(const char *value);
/* Splits as a shell does, with no expansion. */
int split_words(const char *command, string_list *words, struct error *error);
/* With "~/" expanded, and a relative path joined to the origin's folder. */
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
int check_variable(struct text_setting *setting, struct error *error);
int check_file_line(struct text_setting *setting, struct error *error);
int check_allow(struct text_setting *setting, struct error *error);
int check_exact_host(struct text_setting *setting, struct error *error);
int check_upstream(struct text_setting *setting, struct error *error);
int check_header(struct text_setting *setting, struct error *error);
int check_plain(struct text_setting *setting, struct error *error);
int check_scheme(struct text_setting *setting, struct error *error);
