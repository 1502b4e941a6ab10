/* Scores the name and the value of a setting, each from 0 to 3, for how much it suggests a secret. */
#pragma once

#include "util/buffer.h"

enum name_score { NAME_ORDINARY, NAME_POSSIBLE, NAME_LIKELY, NAME_CERTAIN };
enum value_score { VALUE_PLACEHOLDER, VALUE_WORD, VALUE_MIXED, VALUE_RANDOM };

/* A quick test that rules out most names. */
bool name_has_clue(struct bytes name);
enum name_score score_name(struct bytes name);
enum value_score score_value(struct bytes value);
bool is_mixed_case_random(struct bytes value);
/* Whether it is what a rule for passwords asks of people: small letters, capitals, and a digit. */
bool is_typed_password(struct bytes value);
/* Whether it is a password as tests and manuals have them. */
bool is_made_up(struct bytes value);
/* Whether the word has the prefix and the length that some service gives its tokens. */
bool is_issued_token(struct bytes word);
/* Whether the list, whose words have a space on each side, has this one in any letter case. */
bool is_among(const char *list, struct bytes word);
/* Whether one of the parts of a name, as in my_apiKey.txt, is in such a list. */
bool has_part_among(const char *list, struct bytes name);
/* The score of a file's name, where only the words for a secret count. */
bool name_ends_with_secret(struct bytes name);
