/* Allocation that exits on failure, growable arrays, and string comparisons.
 *
 * Each run has its own process, so its data is allocated with the arena_* functions and never freed.
 * Long-running loops use `scoped` pointers and buffers instead. */
#pragma once

#include "util/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define scoped __attribute__((cleanup(free_pointer)))

#define ARRAY(type) \
    struct { \
        type *items; \
        size_t count; \
    }
#define PUSH(array, ...) \
    ((array).items = array_grow((array).items, (array).count, sizeof *(array).items), \
     (array).items[(array).count] = (__VA_ARGS__), (void)(array).count++)
#define FOR_EACH(item, array) \
    for (__typeof__((array).items + 0)(item) = (array).items; \
         (item) && (item) < (array).items + (array).count; (item)++)
#define SORT(array, compare) \
    ((array).count ? qsort((array).items, (array).count, sizeof *(array).items, compare) : (void)0)

typedef ARRAY(const char *) string_list;

void *resize(void *block, size_t size) __attribute__((returns_nonnull));
_Noreturn void out_of_memory(void);
void *array_grow(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));
void free_pointer(void *pointer);

void *arena_alloc(size_t size) __attribute__((returns_nonnull));
char *arena_bytes(const char *bytes, size_t length) __attribute__((returns_nonnull));
char *arena_string(const char *text) __attribute__((returns_nonnull));
char *arena_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
/* Frees the whole arena. Only the fuzzer needs this. */
void arena_reset(void);

bool same(const char *a, const char *b);
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool list_has(const string_list *list, const char *text);
int compare_strings(const void *a, const void *b);

typedef ARRAY(uint64_t) inode_list;
/* Also sorts the list. */
void keep_distinct(inode_list *inodes);
bool has_inode(const inode_list *sorted, uint64_t inode);
/* Also frees the list. */
uint64_t count_distinct(inode_list *inodes);
