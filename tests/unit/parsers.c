/* Unit tests of small parsers: command words, terminal escapes, file formats and DNS queries. */
#include "unit.h"

#include "output/formats.h"
#include "policy/profile/values.h"
#include "supervise/seccomp_notify.h"
#include "util/terminal_filter.h"

#include <string.h>

static void words_split_as_in_a_shell(void **state)
{
    string_list words = {0};
    struct error error;
    assert_int_equal(split_words(" a 'b \\c'd \"e\\\"\\n\" f\\ g '' ", &words, &error), 0);
    const char *const expected[] = {"a", "b \\cd", "e\"\\n", "f g", ""};
    assert_int_equal(words.count, LENGTH(expected));
    for (size_t i = 0; i < words.count && i < LENGTH(expected); i++)
        assert_string_equal(words.items[i], expected[i]);
}

static void terminal_filter_is_the_same_however_the_stream_is_cut(void **state)
{
    const char stream[] = "\033[38;2;8;8;8m\xC3\xA9\033[6n\xC2\x9B\033P\b";
    for (size_t piece = 1; piece < sizeof stream; piece++) {
        struct terminal_filter filter = {0};
        scoped_buffer out = {0};
        for (size_t at = 0; at < strlen(stream); at += piece)
            terminal_filter_add(&filter, stream + at, strnlen(stream + at, piece), &out);
        terminal_filter_end(&filter, &out);
        assert_string_equal(out.data, "\033[38;2;8;8;8m\xC3\xA9\\x1b[6n\\xc2\\x9b\\x1bP\\x08\033[0m");
    }
}

static void files_are_examined_across_chunks(void **state)
{
    const char *const cases[][2] = {{"[\"\xE2\x82\xAC\", -0.5e+3, true]", "json"},
                                    {"PK\3\4xxl/workbook.xml", "xlsx"},
                                    {"\xE2\x82\xAC", "text"},
                                    {"\xE2\x82", "binary"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct examination examination;
        examination_start(&examination);
        for (const char *byte = cases[i][0]; *byte; byte++)
            examination_add(&examination, byte, 1);
        struct findings findings = examination_end(&examination);
        assert_string_equal(detected_type("name", &findings), cases[i][1]);
    }
}

static void cut_dns_query_is_ignored(void **state)
{
    const unsigned char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1";
    char name[256];
    for (size_t length = 0; length < sizeof query - 1; length++)
        assert_int_equal(dns_question(query, length, name), 0);
    assert_int_equal(dns_question(query, sizeof query - 1, name), sizeof query - 1);
    assert_string_equal(name, "a.test");
}

int test_parsers(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_split_as_in_a_shell),
        cmocka_unit_test(terminal_filter_is_the_same_however_the_stream_is_cut),
        cmocka_unit_test(files_are_examined_across_chunks),
        cmocka_unit_test(cut_dns_query_is_ignored),
    };
    return cmocka_run_group_tests_name("parsers", tests, NULL, NULL);
}
