/* Formats error messages, and adds context to them. */
#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct error *error, const char *cause)
{
    size_t used = strlen(error->text);
    snprintf(error->text + used, sizeof error->text - used, ": %.*s", (int)sizeof error->text - 3, cause);
}

void error_set(struct error *error, int exit_status, int number, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    if (number)
        append_cause(error, strerror(number));
    error->exit_status = exit_status;
    error->number = number;
    error->detail = 0;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    append_cause(error, cause.text);
}

bool is_shortage(int number)
{
    return number == EAGAIN || number == EMFILE || number == ENFILE || number == ETOOMANYREFS ||
           number == ENOSPC || number == ENOMEM;
}
