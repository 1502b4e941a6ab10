/* A state machine that validates JSON. Runs in the checker process, on the job's untrusted files. */
#include "output/json_syntax.h"

#include "util/text.h"

#include <string.h>

enum state {
    VALUE,
    VALUE_OR_END,
    KEY,
    KEY_OR_END,
    COLON,
    AFTER_VALUE,
    /* White space is not skipped from here on. */
    STRING,
    ESCAPE,
    HEX,
    LITERAL,
    MINUS,
    ZERO,
    INTEGER,
    POINT,
    FRACTION,
    EXPONENT_MARK,
    EXPONENT_SIGN,
    EXPONENT,
    FAULT,
};

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static enum state begin_value(struct json_syntax *syntax, char byte)
{
    if (byte == '{' || byte == '[') {
        if (syntax->depth == JSON_MAX_DEPTH)
            return FAULT;
        syntax->has_container = true;
        syntax->closers[syntax->depth++] = byte == '{' ? '}' : ']';
        return byte == '{' ? KEY_OR_END : VALUE_OR_END;
    }
    syntax->in_key = false;
    syntax->literal = byte == 't' ? "rue" : byte == 'f' ? "alse" : byte == 'n' ? "ull" : NULL;
    if (syntax->literal)
        return LITERAL;
    return byte == '"' ? STRING : byte == '-' ? MINUS : byte == '0' ? ZERO : is_digit(byte) ? INTEGER : FAULT;
}

static enum state between_tokens(struct json_syntax *syntax, enum state state, char byte)
{
    if (byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r')
        return state;
    bool may_close = state == VALUE_OR_END || state == KEY_OR_END || state == AFTER_VALUE;
    if (may_close && syntax->depth && byte == syntax->closers[syntax->depth - 1]) {
        syntax->depth--;
        return AFTER_VALUE;
    }
    if (state == AFTER_VALUE)
        return byte != ',' || !syntax->depth               ? FAULT
               : syntax->closers[syntax->depth - 1] == '}' ? KEY
                                                           : VALUE;
    if (state == COLON)
        return byte == ':' ? VALUE : FAULT;
    if (state == VALUE || state == VALUE_OR_END)
        return begin_value(syntax, byte);
    syntax->in_key = true;
    return byte == '"' ? STRING : FAULT;
}

static enum state in_string(struct json_syntax *syntax, char byte)
{
    if ((unsigned char)byte >= 0x80 || syntax->character_length) {
        uint32_t ignored;
        syntax->character[syntax->character_length++] = byte;
        int size = utf8_decode(syntax->character, syntax->character_length, &ignored);
        if (size != UTF8_INCOMPLETE)
            syntax->character_length = 0;
        return size == UTF8_INVALID ? FAULT : STRING;
    }
    if (byte == '"')
        return syntax->in_key ? COLON : AFTER_VALUE;
    return byte == '\\' ? ESCAPE : byte < ' ' ? FAULT : STRING;
}

static bool ends_number(enum state state)
{
    return state == ZERO || state == INTEGER || state == FRACTION || state == EXPONENT;
}

static enum state in_number(struct json_syntax *syntax, enum state state, char byte)
{
    if (is_digit(byte) && state != ZERO) {
        if (state == MINUS)
            return byte == '0' ? ZERO : INTEGER;
        return state == POINT                                     ? FRACTION
               : state == EXPONENT_MARK || state == EXPONENT_SIGN ? EXPONENT
                                                                  : state;
    }
    if (byte == '.' && (state == ZERO || state == INTEGER))
        return POINT;
    if ((byte == 'e' || byte == 'E') && ends_number(state) && state != EXPONENT)
        return EXPONENT_MARK;
    if ((byte == '+' || byte == '-') && state == EXPONENT_MARK)
        return EXPONENT_SIGN;
    return ends_number(state) ? between_tokens(syntax, AFTER_VALUE, byte) : FAULT;
}

static enum state step(struct json_syntax *syntax, enum state state, char byte)
{
    switch (state) {
    case STRING:
        return in_string(syntax, byte);
    case ESCAPE:
        syntax->hex_left = 4;
        return byte == 'u' ? HEX : is_one_of(byte, "\"\\/bfnrt") ? STRING : FAULT;
    case HEX:
        return !is_one_of(byte, "0123456789abcdefABCDEF") ? FAULT : --syntax->hex_left ? HEX : STRING;
    case LITERAL:
        return byte != *syntax->literal++ ? FAULT : *syntax->literal ? LITERAL : AFTER_VALUE;
    case FAULT:
        return FAULT;
    default:
        return state < STRING ? between_tokens(syntax, state, byte) : in_number(syntax, state, byte);
    }
}

size_t json_syntax_add(struct json_syntax *syntax, const char *bytes, size_t length)
{
    enum state state = (enum state)syntax->state;
    size_t accepted = 0;
    while (accepted < length && (state = step(syntax, state, bytes[accepted])) != FAULT)
        accepted++;
    syntax->state = (int)state;
    return accepted;
}

bool json_syntax_is_complete(const struct json_syntax *syntax)
{
    return !syntax->depth && (syntax->state == AFTER_VALUE || ends_number((enum state)syntax->state));
}
