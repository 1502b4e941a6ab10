/* The syntax inside a value, and the checks of all keys except those of [network] and [credential]. */
#include "policy/profile/values.h"

#include "util/path.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char no_break_space[] = "\xC2\xA0";

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

static const char *closing_quote(const char *opening)
{
    if (*opening != '"' && *opening != '\'')
        return NULL;
    for (const char *at = opening + 1; *at; at++) {
        if (*at == *opening)
            return at;
        at += *opening == '"' && *at == '\\' && at[1];
    }
    return NULL;
}

void cut_comment(char *value)
{
    for (char *at = value; *at; at++) {
        /* The apostrophe in "Ann's" is not a quote. */
        const char *closing = at == value || !isalnum((unsigned char)at[-1]) ? closing_quote(at) : NULL;
        if (closing) {
            at += closing - at;
        } else if ((*at == '#' || *at == ';') && at > value && is_blank(at[-1])) {
            *at = '\0';
            return;
        }
    }
}

/* Also trims no-break spaces, which are common in text pasted from a web page. */
char *trim(char *text)
{
    while (is_blank(*text) || starts_with(text, no_break_space))
        text += is_blank(*text) ? 1 : 2;
    for (size_t end = strlen(text); end && (is_blank(text[end - 1]) || ends_with(text, no_break_space));) {
        end -= is_blank(text[end - 1]) ? 1 : 2;
        text[end] = '\0';
    }
    return text;
}

const char *unquote(const char *value)
{
    const char *closing = closing_quote(value);
    return closing && !closing[1] ? arena_bytes(value + 1, (size_t)(closing - value) - 1) : value;
}

int split_words(const char *command, string_list *words, struct error *error)
{
    char *out = arena_alloc(strlen(command) + 1);
    for (const char *at = command; *(at += strspn(at, " \t")); out++) {
        PUSH(*words, out);
        char quote = 0;
        for (; *at && (quote || !is_blank(*at)); at++) {
            if (*at == quote)
                quote = 0;
            else if (!quote && (*at == '"' || *at == '\''))
                quote = *at;
            else if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$", at[1]))))
                *out++ = *++at;
            else
                *out++ = *at;
        }
        if (quote)
            return fail(error, "a %c quote is never closed", quote);
    }
    return 0;
}

const char *origin_path(const struct origin *origin, const char *path)
{
    const char *home = getenv("HOME");
    if (home && home[0] == '/' && path_within(path, "~"))
        return arena_format("%s%s", home, path + 1);
    return path_join(origin->folder, path);
}

struct mount_rule mount_rule_parse(const struct text_setting *setting)
{
    char *source = arena_string(setting->value), *arrow = strstr(source, "->");
    if (arrow)
        *arrow = '\0';
    const char *path = unquote(trim(source));
    struct mount_rule rule = {*path ? origin_path(&setting->origin, path) : "", NULL};
    rule.target = path_tidy(arrow ? unquote(trim(arrow + 2)) : rule.source);
    return rule;
}

int check_suffix(struct text_setting *setting, struct error *error)
{
    const char *bare = setting->value + strspn(setting->value, "*.");
    if (!*bare || strpbrk(bare, "/ \t,.*"))
        return fail(error, "'%s' is not one suffix; write one like .py, and repeat the key for more",
                    setting->value);
    setting->value = arena_format(".%s", bare);
    return 0;
}

int check_mount(struct text_setting *setting, struct error *error)
{
    struct mount_rule rule = mount_rule_parse(setting);
    if (!*rule.source || rule.target[0] != '/')
        return fail(error, "'%s' must be PATH, or PATH -> /ABSOLUTE/PATH", setting->value);
    return 0;
}

int check_mount_pattern(struct text_setting *setting, struct error *error)
{
    if (strstr(setting->value, "->") && strpbrk(setting->value, "*?["))
        return fail(error, "a pattern cannot have a '->' target; name one path");
    return check_mount(setting, error);
}

int check_relative_pattern(struct text_setting *setting, struct error *error)
{
    const char *tidy = path_tidy(setting->value);
    if (!path_stays_below(tidy))
        return fail(error, "'%s' must be a name or a relative path with no '..'", setting->value);
    if (strstr(tidy, ", ") || strstr(tidy, ",*") || strstr(tidy, " *."))
        return fail(error, "'%s' looks like several names; repeat the key, one on each line", setting->value);
    setting->value = tidy;
    return 0;
}

/* Braces, a list, quotes, a home path or a negation, any of which would silently match nothing. */
static bool has_foreign_syntax(const char *pattern)
{
    return strchr(pattern, '"') || strstr(pattern, " .") || starts_with(pattern, "\xE2\x80\x9C") ||
           starts_with(pattern, "~/") || *pattern == '!' ||
           (strpbrk(pattern, ",;") &&
            (fnmatch("*{*,*}*", pattern, 0) == 0 || fnmatch("*.*[,;]*.*", pattern, 0) == 0));
}

/* A pattern already matches at any depth and hides a folder's contents, so ** at either end is dropped. */
int check_hidden_pattern(struct text_setting *setting, struct error *error)
{
    if (check_relative_pattern(setting, error) < 0)
        return -1;
    const char *pattern = setting->value;
    if (has_foreign_syntax(pattern))
        return fail(error,
                    "'%s' is not one glob for a name; repeat the key, with no list, {}, quotes, ~/ or !, and "
                    "write ? for such a character in a name",
                    pattern);
    while (starts_with(pattern, "**/"))
        pattern += strlen("**/");
    while (ends_with(pattern, "/**"))
        pattern = arena_bytes(pattern, strlen(pattern) - strlen("/**"));
    if (strstr(pattern, "/**/"))
        return fail(error,
                    "'%s' has ** in its middle, which would match one folder only; give the part after it",
                    setting->value);
    setting->value = pattern;
    return 0;
}

int check_cgroup(struct text_setting *setting, struct error *error)
{
    if (strcasecmp(setting->value, "auto") == 0)
        setting->value = "auto";
    else if (strcasecmp(setting->value, "off") == 0)
        setting->value = "off";
    else if (strchr(setting->value, '/'))
        setting->value = origin_path(&setting->origin, setting->value);
    else
        return fail(error, "'%s' must be auto, off, or the path of a delegated cgroup", setting->value);
    return 0;
}

/* Quotes around the whole command ("python3 -u") are removed, unless they enclose an existing path. */
int check_command(struct text_setting *setting, struct error *error)
{
    const char *inner = unquote(setting->value);
    if (inner != setting->value &&
        !(strchr(inner, '/') && access(origin_path(&setting->origin, inner), F_OK) == 0))
        setting->value = inner;
    string_list words = {0};
    int outcome = split_words(setting->value, &words, error);
    if (outcome == 0 && (!words.count || !words.items[0][0]))
        outcome = fail(error, "it names no program; write one like python3 -u");
    free(words.items);
    return outcome;
}

int check_optional_command(struct text_setting *setting, struct error *error)
{
    if (*unquote(setting->value))
        return check_command(setting, error);
    setting->value = NULL;
    return 0;
}

int check_variable(struct text_setting *setting, struct error *error)
{
    const char *at = setting->label;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    if (*at || at == setting->label || isdigit((unsigned char)setting->label[0]))
        return fail(error, "'%s' is not a variable name; use letters, digits and '_'", setting->label);
    return 0;
}

int check_variable_pattern(struct text_setting *setting, struct error *error)
{
    return strpbrk(setting->value, " ,;=$")
               ? fail(error, "write one variable's name or glob, such as AWS_*, and repeat it for more")
               : check_plain(setting, error);
}

int check_file_line(struct text_setting *setting, struct error *error)
{
    setting->label = path_tidy(setting->label);
    if (!starts_with(setting->label, "/etc/"))
        return fail(error, "[file %s] must name a path under /etc", setting->label);
    return 0;
}

int check_loader(struct text_setting *setting, struct error *error)
{
    size_t name_length = strcspn(setting->value, "=");
    if (!*setting->value)
        setting->value = NULL;
    else if (!name_length || !setting->value[name_length])
        return fail(error, "write NAME=VALUE, as in PYTHONPATH=/etc/sbxrun/standby:");
    return 0;
}
