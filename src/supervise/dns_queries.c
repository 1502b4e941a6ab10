/* Run by the supervisor: the sandbox's name server. It answers an allowed name with an address that leads to
 * the proxy, records and refuses any other, and forwards nothing. It distrusts the packets, which the job
 * sends. */
#include "supervise/seccomp_notify.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

enum { HEADER_BYTES = 12, TYPE_AND_CLASS_BYTES = 4, MAX_LABEL = 63, MAX_NAME = 255 };
enum { IS_RESPONSE = 0x80, RECURSION_DESIRED = 0x01, RECURSION_AVAILABLE = 0x80, REFUSED = 5 };
enum { ANSWER_COUNT_AT = 7 };

/* The question's name, type A, class IN, an hour to live, and four bytes of address to follow. */
static const unsigned char answer_start[] = {0xC0, HEADER_BYTES, 0, 1, 0, 1, 0, 0, 0x0E, 0x10, 0, 4};

size_t dns_question(const unsigned char *packet, size_t length, char name[256])
{
    size_t at = HEADER_BYTES, used = 0;
    if (length <= HEADER_BYTES || packet[2] & IS_RESPONSE)
        return 0;
    for (size_t label; (label = packet[at++]); at += label) {
        if (label > MAX_LABEL || at + label >= length || used + label >= MAX_NAME ||
            memchr(packet + at, 0, label))
            return 0;
        if (used)
            name[used++] = '.';
        memcpy(name + used, packet + at, label);
        used += label;
    }
    name[used] = '\0';
    return at + TYPE_AND_CLASS_BYTES <= length ? at + TYPE_AND_CLASS_BYTES : 0;
}

/* Servers ask for the name of their own address when they start, and some clients for their peer's. */
static bool is_own_reverse_name(const char *name)
{
    static const char *const endings[] = {
        ".127.in-addr.arpa",   "0.0.0.0.in-addr.arpa",   ".83.11.in-addr.arpa",
        ".84.11.in-addr.arpa", "2.0.0.192.in-addr.arpa", ".0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.ip6.arpa"};
    for (size_t i = 0; i < LENGTH(endings); i++)
        if (ends_with(name, endings[i]))
            return true;
    return false;
}

void notify_handle_dns_query(struct seccomp_notify *notify)
{
    int resolver = notify->sandbox->monitors[MONITOR_RESOLVER];
    unsigned char packet[512]; /* a question leaves room for an answer */
    char name[MAX_NAME + 1];
    struct sockaddr_in asker;
    socklen_t asker_length = sizeof asker;
    ssize_t got = recvfrom(resolver, packet, sizeof packet, 0, (struct sockaddr *)&asker, &asker_length);
    size_t length = got > 0 ? dns_question(packet, (size_t)got, name) : 0;
    if (!length)
        return;
    struct in6_addr address;
    bool is_allowed = !ends_with(name, "in-addr.arpa") && !ends_with(name, "ip6.arpa") && notify->names &&
                      host_address_for(&notify->sandbox->spec->network, notify->names, name, &address);
    if (!is_allowed && !is_own_reverse_name(name))
        blocked_add(notify->blocked, BLOCKED_NETWORK, name);

    static const unsigned char one_question_only[] = {0, 1, 0, 0, 0, 0, 0, 0};
    packet[2] = IS_RESPONSE | (packet[2] & RECURSION_DESIRED);
    packet[3] = RECURSION_AVAILABLE | (is_allowed ? 0 : REFUSED);
    memcpy(packet + 4, one_question_only, sizeof one_question_only);
    if (is_allowed &&
        memcmp(packet + length - TYPE_AND_CLASS_BYTES, answer_start + 2, TYPE_AND_CLASS_BYTES) == 0) {
        packet[ANSWER_COUNT_AT] = 1;
        memcpy(mempcpy(packet + length, answer_start, sizeof answer_start), address.s6_addr + 12, 4);
        length += sizeof answer_start + 4;
    }
    sendto(resolver, packet, length, 0, (struct sockaddr *)&asker, asker_length);
}
