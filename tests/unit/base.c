/* Unit tests of src/util/. */
#include "unit.h"

#include "util/base64.h"
#include "util/capture.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

#include <string.h>

static void sizes_are_binary_and_strict(void **state)
{
    uint64_t bytes;
    struct error error;
    assert_int_equal(parse_size("1.5 KiB", true, &bytes, &error), 0);
    assert_int_equal(bytes, 1536);
    assert_int_equal(parse_size("17179869184G", true, &bytes, &error), 0);
    assert_int_equal(bytes, UINT64_MAX);
    const char *const wrong[] = {"", "M", "1", "1.M", "+1M", "1e3M", "1MM", "0.5B", "1 000K"};
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_int_equal(parse_size(wrong[i], true, &bytes, &error), -1);
}

static void times_read_back_as_they_are_printed(void **state)
{
    struct error error;
    for (uint64_t ms = 1, read; ms < UINT64_C(4000000000); ms += ms / 7 + 1) {
        assert_int_equal(parse_duration(format_duration(ms).text, &read, &error), 0);
        assert_int_equal(read, ms);
    }
    assert_string_equal(format_duration(90000).text, "90s");
    assert_string_equal(format_size(100 * MIB).text, "100M");
}

static void paths_are_tidied(void **state)
{
    const char *const cases[][2] = {
        {"a//b/./c/", "a/b/c"},  {"/../a/..", "/"},     {"./", ""}, {"a/../../b", "../b"},
        {"../../a/..", "../.."}, {"/a/b/../c", "/a/c"}, {"", ""},   {"...", "..."}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_string_equal(path_tidy(cases[i][0]), cases[i][1]);
    assert_false(path_within("/usr2", "/usr"));
    assert_true(path_compare("a/z", "a-b") < 0);
}

static void only_well_formed_utf8_is_valid(void **state)
{
    const char *const wrong[] = {"\x80",         "\xC0\xAF",         "\xE0\x9F\xBF",
                                 "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"};
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_false(utf8_is_valid(wrong[i], strlen(wrong[i])));
    assert_true(utf8_is_valid("\xED\x9F\xBF\xF4\x8F\xBF\xBF", 7));
}

static void capture_is_the_same_however_the_stream_is_cut(void **state)
{
    const char stream[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    for (size_t piece = 1; piece < sizeof stream; piece++) {
        struct capture capture = {.keep = 9};
        for (size_t at = 0; at < strlen(stream); at += piece)
            capture_add(&capture, stream + at, strnlen(stream + at, piece));
        scoped_buffer text = {0};
        capture_render(&capture, &text);
        assert_string_equal(text.data, "01234\n[... 27 bytes omitted ...]\nwxyz");
        capture_restart(&capture);
    }
}

static void base64_round_trips(void **state)
{
    const char *const cases[][2] = {{"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foo\xFF", "Zm9v/w=="}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        scoped_buffer encoded = {0};
        scoped_buffer decoded = {0};
        base64_encode(&encoded, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(buffer_text(&encoded), cases[i][1]);
        assert_true(base64_decode(&decoded, cases[i][1], strlen(cases[i][1])));
        assert_string_equal(buffer_text(&decoded), cases[i][0]);
    }
    scoped_buffer unpadded = {0};
    assert_true(base64_decode(&unpadded, "Zm9v\r\nZg", 8));
    assert_string_equal(unpadded.data, "foof");
    const char *const wrong[] = {"Z", "Zg===", "Zg==Zg", "a b", "===="};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        scoped_buffer decoded = {0};
        assert_false(base64_decode(&decoded, wrong[i], strlen(wrong[i])));
    }
}

int test_base(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_binary_and_strict),
        cmocka_unit_test(times_read_back_as_they_are_printed),
        cmocka_unit_test(paths_are_tidied),
        cmocka_unit_test(only_well_formed_utf8_is_valid),
        cmocka_unit_test(capture_is_the_same_however_the_stream_is_cut),
        cmocka_unit_test(base64_round_trips),
    };
    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
