/* Run by the supervisor: reads a changed file's text, from before and after the job. A formatter changes
 * spaces, punctuation and case, so most comparisons are of letters and digits alone. */
#include "output/changes/internal.h"

#include "util/fd.h"

#include <ctype.h>
#include <string.h>
#include <sys/mman.h>

struct bytes old_content(const struct changes *changes, const struct change *change)
{
    return change->before ? job_snapshot_content(changes->snapshot, change->before) : (struct bytes){"", 0};
}

struct bytes map_new_content(const struct changes *changes, const struct change *change)
{
    if (!S_ISREG(change->mode) || !change->size)
        return (struct bytes){"", 0};
    scoped_fd file = open_beneath(changes->job, change->path, O_RDONLY, 0);
    char *content = mmap(NULL, change->size, PROT_READ, MAP_PRIVATE, file, 0);
    return content == MAP_FAILED ? (struct bytes){"", 0} : (struct bytes){content, change->size};
}

void unmap_content(struct bytes *content)
{
    if (content->length)
        munmap((void *)content->data, content->length);
}

int is_word_byte(int byte)
{
    return isalnum(byte) || !isascii(byte);
}

struct buffer reduce(struct bytes text, int (*keeps)(int))
{
    struct buffer kept = {0};
    buffer_add(&kept, text.data, text.length);
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++)
        if (keeps((unsigned char)text.data[i]))
            kept.data[length++] = (char)tolower((unsigned char)text.data[i]);
    buffer_truncate(&kept, length);
    return kept;
}

struct bytes next_line(struct bytes *rest)
{
    while (rest->length && isspace((unsigned char)*rest->data))
        *rest = (struct bytes){rest->data + 1, rest->length - 1};
    const char *end = memchr(rest->data, '\n', rest->length);
    struct bytes line = {rest->data, end ? (size_t)(end - rest->data) : rest->length};
    *rest = (struct bytes){rest->data + line.length, rest->length - line.length};
    return line;
}

size_t count_lines(struct bytes text)
{
    size_t count = 0;
    while (next_line(&text).length)
        count++;
    return count;
}
