/* The arena allocator, array growth, and string comparisons. */
#include "util/memory.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_BYTES = 32768, FIRST_CAPACITY = 8 };

struct chunk {
    struct chunk *previous;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

static struct chunk *newest;
static pthread_mutex_t arena_lock = PTHREAD_MUTEX_INITIALIZER;

_Noreturn void out_of_memory(void)
{
    fputs("sbxrun: out of memory\n", stderr);
    _exit(EXIT_OWN_FAILURE);
}

void *resize(void *block, size_t size)
{
    block = realloc(block, size ? size : 1);
    if (!block)
        out_of_memory();
    return block;
}

/* The capacity is implied by the count: it doubles at each power of two. */
void *array_grow(void *items, size_t count, size_t item_size)
{
    if (!items)
        return resize(NULL, FIRST_CAPACITY * item_size);
    if (count >= FIRST_CAPACITY && (count & (count - 1)) == 0)
        return resize(items, 2 * count * item_size);
    return items;
}

void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

void *arena_alloc(size_t size)
{
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    pthread_mutex_lock(&arena_lock);
    if (!newest || newest->size - newest->used < size) {
        size_t room = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        struct chunk *chunk = resize(NULL, sizeof *chunk + room);
        *chunk = (struct chunk){.previous = newest, .size = room};
        newest = chunk;
    }
    char *block = newest->bytes + newest->used;
    newest->used += size;
    pthread_mutex_unlock(&arena_lock);
    return memset(block, 0, size);
}

void arena_reset(void)
{
    for (struct chunk *previous; newest; newest = previous) {
        previous = newest->previous;
        free(newest);
    }
}

char *arena_bytes(const char *bytes, size_t length)
{
    char *copy = arena_alloc(length + 1);
    return length ? memcpy(copy, bytes, length) : copy;
}

char *arena_string(const char *text)
{
    return arena_bytes(text, strlen(text));
}

char *arena_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = arena_alloc(size);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && same(text + length - tail, suffix);
}

bool list_has(const string_list *list, const char *text)
{
    FOR_EACH (item, *list)
        if (same(*item, text))
            return true;
    return false;
}

int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_inodes(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

void keep_distinct(inode_list *inodes)
{
    size_t kept = 0;
    SORT(*inodes, compare_inodes);
    FOR_EACH (inode, *inodes)
        if (!kept || *inode != inodes->items[kept - 1])
            inodes->items[kept++] = *inode;
    inodes->count = kept;
}

bool has_inode(const inode_list *sorted, uint64_t inode)
{
    return sorted->count && bsearch(&inode, sorted->items, sorted->count, sizeof inode, compare_inodes);
}

uint64_t count_distinct(inode_list *inodes)
{
    keep_distinct(inodes);
    free(inodes->items);
    return inodes->count;
}
