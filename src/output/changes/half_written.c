/* Run by the supervisor: tells a file that a crash left unfinished from one that was fixed. The exit status
 * cannot, since many fixers fail whenever they change a file. An unfinished file lacks its old end. */
#include "output/changes/internal.h"

#include <ctype.h>
#include <string.h>

static int is_visible(int byte)
{
    return !isspace(byte);
}

/* From the start of the last run of bytes that `keeps` accepts, and that holds a word, to that word's end. */
static struct bytes last_run(struct bytes text, int (*keeps)(int))
{
    size_t end = text.length;
    while (end && !is_word_byte((unsigned char)text.data[end - 1]))
        end--;
    size_t start = end;
    while (start && keeps((unsigned char)text.data[start - 1]))
        start--;
    return (struct bytes){text.data + start, end - start};
}

static int is_within_line(int byte)
{
    return byte != '\n';
}

static size_t count_word(struct bytes text, struct bytes word)
{
    size_t count = 0;
    for (struct bytes found; (found = last_run(text, is_word_byte)).length;
         text.length = (size_t)(found.data - text.data))
        count += found.length == word.length && strncasecmp(found.data, word.data, word.length) == 0;
    return count;
}

static bool holds_at(const struct buffer *text, size_t at, const struct buffer *part)
{
    return at <= text->length && part->length <= text->length - at &&
           memcmp(buffer_text(text) + at, buffer_text(part), part->length) == 0;
}

static bool is_start_of(struct bytes start, struct bytes whole, int (*keeps)(int))
{
    scoped_buffer part = reduce(start, keeps);
    scoped_buffer all = reduce(whole, keeps);
    return part.length < all.length && holds_at(&all, 0, &part);
}

/* For a start that was rewritten, and so cannot be compared. */
static bool lacks_last_word(struct bytes new, struct bytes old)
{
    scoped_buffer new_words = reduce(new, is_word_byte);
    scoped_buffer old_words = reduce(old, is_word_byte);
    scoped_buffer last_line = reduce(last_run(old, is_within_line), is_word_byte);
    struct bytes word = last_run(old, is_word_byte);
    return new_words.length < old_words.length &&
           !holds_at(&new_words, new_words.length - last_line.length, &last_line) &&
           count_word(new, word) < count_word(old, word);
}

bool looks_half_written(const struct changes *changes, const struct change *change)
{
    struct bytes old = old_content(changes, change);
    scoped_content new = map_new_content(changes, change);
    bool ends_early = count_lines(new) < count_lines(old) || (new.length &&new.data[new.length - 1] != '\n');
    return ends_early && (is_start_of(new, old, is_visible) || is_start_of(new, old, is_word_byte) ||
                          lacks_last_word(new, old));
}
