#include "gateway/sources/http/address.h"

#include "common/scope.h"
#include "tests/unit/unit.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/un.h>

/* With the neighbours on both sides of each range. Nothing here is dialled. */
static const char *const public_ipv4[] = {
    "1.0.0.0",         "9.255.255.255",  "11.0.0.0",      "100.63.255.255",  "100.128.0.0",
    "126.255.255.255", "128.0.0.0",      "168.63.129.15", "168.63.129.17",   "169.253.255.255",
    "169.255.0.0",     "172.15.255.255", "172.32.0.0",    "192.0.1.0",       "192.167.255.255",
    "192.169.0.0",     "198.17.255.255", "198.20.0.0",    "223.255.255.255", NULL,
};
static const char *const private_ipv4[] = {
    "10.0.0.0",       "10.255.255.255",  "100.64.0.0",  "100.127.255.255", "100.100.100.199",
    "127.0.0.1",      "127.255.255.255", "172.16.0.0",  "172.31.255.255",  "192.0.0.8",
    "192.0.2.1",      "192.88.99.1",     "192.168.0.0", "192.168.255.255", "198.18.0.0",
    "198.19.255.255", "198.51.100.7",    "203.0.113.7", "240.0.0.1",       NULL,
};
static const char *const never_ipv4[] = {
    "0.0.0.0",       "0.255.255.255", "169.254.0.0", "169.254.169.254", "169.254.255.255", "100.100.100.200",
    "168.63.129.16", "192.0.0.192",   "224.0.0.1",   "239.255.255.255", "255.255.255.255", NULL,
};
static const char *const *const ipv4_by_class[] = {
    [ADDRESS_PUBLIC] = public_ipv4, [ADDRESS_PRIVATE] = private_ipv4, [ADDRESS_NEVER] = never_ipv4};

static const struct {
    const char *text;
    enum address_class class;
} ipv6[] = {
    {"2000::1", ADDRESS_PUBLIC},
    {"2001:200::1", ADDRESS_PUBLIC},
    {"2a00::a9fe:a9fe", ADDRESS_PUBLIC},
    {"::1", ADDRESS_PRIVATE},
    {"fc00::1", ADDRESS_PRIVATE},
    {"fd12:3456::1", ADDRESS_PRIVATE},
    {"fec0::1", ADDRESS_PRIVATE},
    {"100::1", ADDRESS_PRIVATE},
    {"4000::1", ADDRESS_PRIVATE},
    {"2001:2::1", ADDRESS_PRIVATE},
    {"2001:db8::1", ADDRESS_PRIVATE},
    {"3fff::1", ADDRESS_PRIVATE},
    {"::", ADDRESS_NEVER},
    {"fe80::1", ADDRESS_NEVER},
    {"febf::1", ADDRESS_NEVER},
    {"ff02::1", ADDRESS_NEVER},
    {"fd00:ec2::254", ADDRESS_NEVER},
    {"fd00:ec2::23", ADDRESS_NEVER},
    {"fd20:ce::254", ADDRESS_NEVER},
    {"fd00:c1::a9fe:a9fe", ADDRESS_NEVER},
    {"fd00:a9fe:a9fe::1", ADDRESS_NEVER},
    {"fd00:42::42", ADDRESS_NEVER},
};

/* Both as text and as the socket address that libcurl would dial. */
static void assert_class(const char *text, enum address_class expected)
{
    struct sockaddr_in four = {.sin_family = AF_INET};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    bool is_four = inet_pton(AF_INET, text, &four.sin_addr) == 1;
    assert_true(is_four || inet_pton(AF_INET6, text, &six.sin6_addr) == 1);
    enum address_class class = is_four ? address_classify((struct sockaddr *)&four, sizeof four)
                                       : address_classify((struct sockaddr *)&six, sizeof six);
    if (class != expected || address_classify_text(text) != expected)
        fail_msg("%s is of class %d, not %d", text, class, expected);
}

static void assert_wrapped(const char *before, uint32_t address, const char *after,
                           enum address_class expected)
{
    char text[INET6_ADDRSTRLEN];
    snprintf(text, sizeof text, "%s%x:%x%s", before, address >> 16, address & 0xFFFF, after);
    assert_class(text, expected);
}

static void assert_wrappers_keep(const char *text, enum address_class class)
{
    uint32_t address = ntohl(inet_addr(text));
    assert_wrapped("::ffff:", address, "", class);
    assert_wrapped("64:ff9b::", address, "", class);
    assert_wrapped("2002:", address, "::1", class);
    assert_wrapped("2001:0:", address, "::f4ff:fffe", class); /* Teredo's server, with the client 11.0.0.1 */
    assert_wrapped("2001:0:b00:1::", ~address, "", class);    /* and its client */

    enum address_class at_least_private = class == ADDRESS_NEVER ? ADDRESS_NEVER : ADDRESS_PRIVATE;
    assert_wrapped("::", address, "", at_least_private);
    assert_wrapped("::ffff:0:", address, "", at_least_private);
    assert_wrapped("64:ff9b:1::", address, "", at_least_private);
}

TEST(ipv4_addresses_have_their_class_also_inside_ipv6)
{
    for (enum address_class kind = ADDRESS_PUBLIC; kind <= ADDRESS_NEVER; kind++) {
        for (const char *const *text = ipv4_by_class[kind]; *text; text++) {
            assert_class(*text, kind);
            assert_wrappers_keep(*text, kind);
        }
    }
}

TEST(ipv6_addresses_have_their_class)
{
    for (size_t i = 0; i < ARRAY_LEN(ipv6); i++)
        assert_class(ipv6[i].text, ipv6[i].class);
}

TEST(what_is_no_ip_address_is_never_allowed)
{
    static const char *const texts[] = {"",          "localhost", "11.1",     "011.0.0.1",
                                        "[2000::1]", "2000::1%1", "11.0.0.1 "};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        assert_int_equal(address_classify_text(texts[i]), ADDRESS_NEVER);

    struct sockaddr_un local = {.sun_family = AF_UNIX};
    assert_int_equal(address_classify((struct sockaddr *)&local, sizeof local), ADDRESS_NEVER);
    struct sockaddr_in cut = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr("11.0.0.1")};
    assert_int_equal(address_classify((struct sockaddr *)&cut, sizeof cut), ADDRESS_PUBLIC);
    assert_int_equal(address_classify((struct sockaddr *)&cut, 4), ADDRESS_NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ipv4_addresses_have_their_class_also_inside_ipv6),
        cmocka_unit_test(ipv6_addresses_have_their_class),
        cmocka_unit_test(what_is_no_ip_address_is_never_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
