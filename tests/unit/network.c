/* Unit tests of the address rules and the proxy's parsers. The rules are tested only here, with no socket. */
#include "unit.h"

#include "proxy/mask.h"
#include "proxy/tls_hello.h"
#include "util/endpoint.h"

#include <stdio.h>
#include <string.h>

static enum address_class class_of(const char *text)
{
    struct in6_addr address;
    assert_true(address_parse(text, &address));
    return address_classify(&address);
}

static void expect_class(const char *list, enum address_class class)
{
    for (char *rest = arena_string(list), *text; (text = strsep(&rest, " "));)
        if (class_of(text) != class)
            mock_assert(0, text, __FILE__, __LINE__);
}

static void each_range_ends_where_it_should(void **state)
{
    expect_class(
        "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255 "
        "169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 198.20.0.0 223.255.255.255 "
        "2001:200::1 2600::1 64:ff9b::1.0.0.1",
        ADDRESS_PUBLIC);
    expect_class("10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255 172.16.0.0 "
                 "172.31.255.255 192.168.0.0 198.19.255.255 ::1 fc00:: fdff::1 fec0::1",
                 ADDRESS_INTERNAL);
    expect_class("0.0.0.0 0.1.2.3 169.254.0.0 169.254.169.254 169.254.255.255 100.100.100.200 168.63.129.16 "
                 "192.0.0.192 224.0.0.1 239.255.255.255 240.0.0.0 255.255.255.255 :: fe80::1 febf::1 ff02::1 "
                 "fd00:ec2::254 fd20:ce::254 100::1 64:ff9b:1::1 4000::1",
                 ADDRESS_FORBIDDEN);
}

static void no_ipv6_spelling_opens_an_ipv4_address(void **state)
{
    static const char *const prefixes[] = {
        "64:ff9b::", "::", "::ffff:0:", "2600::5efe:", "2600::200:5efe:", "2001::"};
    char four[16], six[64];
    for (uint32_t high = 1; high <= 0xFFFF; high++) {
        uint32_t low = high * 2654435761U >> 16;
        snprintf(four, sizeof four, "%u.%u.%u.%u", high >> 8, high & 255, low >> 8, low & 255);
        enum address_class class = class_of(four);
        snprintf(six, sizeof six, "::ffff:%x:%x", high, low);
        assert_int_equal(class_of(six), class);
        for (size_t i = 0; class != ADDRESS_PUBLIC && i < LENGTH(prefixes); i++) {
            snprintf(six, sizeof six, "%s%s", prefixes[i], four);
            assert_int_equal(class_of(six), ADDRESS_FORBIDDEN);
        }
        snprintf(six, sizeof six, "2002:%x:%x::1", high, low);
        assert_int_equal(class_of(six), ADDRESS_FORBIDDEN);
    }
}

static const char *spelling(const char *text)
{
    struct endpoint endpoint;
    struct error error;
    return endpoint_parse(text, strlen(text), 0, &endpoint, &error) < 0 ? "refused"
                                                                        : arena_string(endpoint.text);
}

static void hosts_have_one_spelling(void **state)
{
    assert_string_equal(spelling("API.Example.test.:0443"), "api.example.test:443");
    assert_string_equal(spelling("[2001:DB8:0::1]:80"), "[2001:db8::1]:80");
    const char *const wrong[] = {
        "2130706433:80", "0x7f000001:80", "0177.0.0.1:80", "127.1:80", "1.2.3.4.5:80",
        "a..b:80",       "a.test..:80",   ".a:80",         "a b:80",   "é.test:80",
        "a:0",           "a:65536",       "a:80:80",       "a:",       "::1:80",
        "[a]:80",        "[::1%lo]:80",   "a.*.b:80"};
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_string_equal(spelling(wrong[i]), "refused");
}

static void hello_is_read_across_records(void **state)
{
    static const char body[] = "\1\0\0\x3A\3\3"
                               "0123456789abcdef0123456789abcdef"
                               "\0\0\2\x13\1\1\0"
                               "\0\x0F\0\0\0\x0B\0\x09\0\0\6a.test";
    for (size_t piece = 1; piece < sizeof body; piece++) {
        unsigned char stream[6 * sizeof body];
        size_t length = 0;
        char name[MAX_HOST + 1];
        for (size_t at = 0; at < sizeof body - 1; at += piece) {
            size_t size = sizeof body - 1 - at < piece ? sizeof body - 1 - at : piece;
            memcpy(stream + length, (unsigned char[]){22, 3, 1, 0, (unsigned char)size}, 5);
            memcpy(stream + length + 5, body + at, size);
            length += 5 + size;
        }
        for (size_t cut = 0; cut < length; cut++)
            assert_int_equal(hello_server_name(stream, cut, name), HELLO_INCOMPLETE);
        assert_int_equal(hello_server_name(stream, length, name), HELLO_WHOLE);
        assert_string_equal(name, "a.test");
        stream[0] = 21; /* an alert, which some servers would skip */
        assert_int_equal(hello_server_name(stream, length, name), HELLO_MALFORMED);
    }
}

static void start_of_a_secret_is_held_back(void **state)
{
    string_list secrets = {(const char *[]){"abcdefgh"}, 1};
    char text[] = "xabcdefghxabcab";
    assert_int_equal(mask_secrets(&secrets, text, strlen(text)), strlen(text) - 2);
    assert_string_equal(text, "x********xabcab");
}

static void nat64_address_stands_for_its_ipv4_one(void **state)
{
    struct in6_addr translated, plain;
    (void)state;
    assert_true(address_parse("64:ff9b::1.0.0.1", &translated) && address_parse("1.0.0.1", &plain));
    translated = address_without_nat64(&translated);
    assert_memory_equal(&translated, &plain, sizeof plain);
}

int test_network(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_range_ends_where_it_should),
        cmocka_unit_test(no_ipv6_spelling_opens_an_ipv4_address),
        cmocka_unit_test(nat64_address_stands_for_its_ipv4_one),
        cmocka_unit_test(hosts_have_one_spelling),
        cmocka_unit_test(hello_is_read_across_records),
        cmocka_unit_test(start_of_a_secret_is_held_back),
    };
    return cmocka_run_group_tests_name("network", tests, NULL, NULL);
}
