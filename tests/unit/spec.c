/* Checks that a spec comes through backend/spec_codec.c unchanged. Give each new field a value here. */
#include "unit.h"

#include "backend/spec_codec.h"
#include "util/fd.h"

#include <string.h>
#include <sys/mman.h>

/* Every text is a suffix of this one, so that a pointer to a text can be told from a number. */
static const char texts[] = "abcdefghijklmnopqrstuvwxyz";
#define TEXT(number) (&texts[number])

/* clang-format off */
#define ONE(item) {&(item), 1}
#define WORDS {words, LENGTH(words)}

static const char *words[] = {TEXT(0), TEXT(26), NULL};
static struct view_entry entry = {
    VIEW_LAYER, TEXT(1), TEXT(2), TEXT(3), true, true, TEXT(4), TEXT(5), WORDS, WORDS, true, true, 1, 2, 3, 4, true, true, true,
    SEARCH_NAMES, true, true, WORDS, true};
static struct input input = {TEXT(6), TEXT(7), {TEXT(8), sizeof texts - 8}, 5, true, true, true, true, true};
static struct exclusion exclusion = {TEXT(9), TEXT(10), 6, 7, true};
static struct checkout_spec checkout = {TEXT(1), TEXT(2), TEXT(3), TEXT(4), TEXT(5), WORDS, true, true, true, true, true};
static struct network_rule rule = {{.host = "a.test", .port = 8}, true, IN6ADDR_LOOPBACK_INIT};
static struct tcp_address listener = {IN6ADDR_LOOPBACK_INIT, 9};
static struct credential credential = {TEXT(11), TEXT(12), TEXT(13), TEXT(14), TEXT(15), {.port = 9}, true, WORDS};

static struct sandbox_spec original = {
    .job_folder = TEXT(6),
    .start_folder = TEXT(7),
    .isolation = ISOLATION_MICROVM, .limiter = LIMITER_CGROUP, .identity = {1, 2, true},
    .limits = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13}, .cpu_count = 3, .filter = 4,
    .view = ONE(entry), .inputs = ONE(input), .earlier_inputs = ONE(input),
    .job_file = TEXT(16), .job_file_is_in_tree = true, .links_out = true, .shares_files = true, .starts_later = true,
    .shares_streams = true, .stdin_kind = STDIN_FILE, .reports_paths = true, .allows_tracing = true, .bounds_kernel_memory = true, .has_writable_proc = true,
    .has_busy_neighbours = true, .has_foreign_listener = true,
    .has_writable_root = true,
    .workspace = {WORKSPACE_GIT_INDEX, TEXT(17), TEXT(18), TEXT(19), {WORDS, WORDS, WORDS, WORDS, WORDS, WORDS},
                  {WORDS, WORDS, WORDS, WORDS, WORDS, WORDS}, ONE(input), WORDS, WORDS, ONE(input), true, true, ONE(exclusion), ONE(checkout), 6, TEXT(20), TEXT(21), TEXT(22)},
    .network = {true, ONE(rule), ONE(credential), {.port = 7}, TEXT(22), true, 8, 9, 10, 11, ONE(entry), ONE(listener), true},
    .changes = {true, true, WORDS, true, WORDS, WORDS, 16, 17}, .terminal = {true, true, 14, 15},
    .engine = {TEXT(23), ONE(entry), TEXT(24), TEXT(25)}};
static const struct job_spec job = {1, 2, .argv = WORDS, .environment = WORDS, .code = {TEXT(8), sizeof texts - 8}, .ends_with_main = true,
    .output = {TEXT(1), TEXT(2), 12, 13, WORDS, WORDS, WORDS, true, true, true, true, true, TEXT(3), TEXT(4), TEXT(5)}};
/* clang-format on */

struct pair {
    const void *original, *copy;
    size_t size;
};

/* 0 unless the pointer is to one of the lists above. */
static size_t list_size(const void *pointer)
{
    return pointer == words         ? sizeof words
           : pointer == &entry      ? sizeof entry
           : pointer == &input      ? sizeof input
           : pointer == &exclusion  ? sizeof exclusion
           : pointer == &checkout   ? sizeof checkout
           : pointer == &listener   ? sizeof listener
           : pointer == &rule       ? sizeof rule
           : pointer == &credential ? sizeof credential
                                    : 0;
}

/* Compares memory word by word, and not field by field, so that no field can be left out. */
static void spec_with_every_list_filled_is_unchanged(void **state)
{
    static struct sandbox_spec copy;
    static struct job_spec job_copy;
    scoped_buffer packed = {0};
    scoped_fd file = memfd_create("spec", 0);
    CPU_SET(2, &original.cpus);
    spec_pack(&original, &job, &packed);
    assert_int_equal(pwrite(file, packed.data, packed.length, 0), packed.length);
    assert_int_equal(spec_read(file, &copy, &job_copy), 0);

    ARRAY(struct pair) pairs = {0};
    PUSH(pairs, (struct pair){&original, &copy, sizeof copy});
    PUSH(pairs, (struct pair){&job, &job_copy, sizeof job});
    while (pairs.count) {
        struct pair pair = pairs.items[--pairs.count];
        assert_non_null(pair.copy);
        for (size_t at = 0; pair.copy && at + sizeof(void *) <= pair.size; at += sizeof(void *)) {
            const char *wanted, *got;
            memcpy(&wanted, (const char *)pair.original + at, sizeof wanted);
            memcpy(&got, (const char *)pair.copy + at, sizeof got);
            if (list_size(wanted))
                PUSH(pairs, (struct pair){wanted, got, list_size(wanted)});
            else if ((uintptr_t)wanted - (uintptr_t)texts < sizeof texts)
                assert_string_equal(got, wanted);
            else
                assert_ptr_equal(got, wanted);
        }
    }
}

int test_spec(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(spec_with_every_list_filled_is_unchanged)};
    return cmocka_run_group_tests_name("spec", tests, NULL, NULL);
}
