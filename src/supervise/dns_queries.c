/* Run by the supervisor: the sandbox's name server. It records each name and refuses it, and forwards
 * nothing. It distrusts the packets, which the job sends. */
#include "supervise/seccomp_notify.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

enum { HEADER_BYTES = 12, TYPE_AND_CLASS_BYTES = 4, MAX_LABEL = 63, MAX_NAME = 255 };
enum { IS_RESPONSE = 0x80, RECURSION_DESIRED = 0x01, RECURSION_AVAILABLE = 0x80, REFUSED = 5 };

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

void notify_handle_dns_query(struct seccomp_notify *notify)
{
    int resolver = notify->sandbox->monitors[MONITOR_RESOLVER];
    unsigned char packet[512];
    char name[MAX_NAME + 1];
    struct sockaddr_in asker;
    socklen_t asker_length = sizeof asker;
    ssize_t got = recvfrom(resolver, packet, sizeof packet, 0, (struct sockaddr *)&asker, &asker_length);
    size_t length = got > 0 ? dns_question(packet, (size_t)got, name) : 0;
    if (!length)
        return;
    /* Servers ask for the name of their own address when they start. */
    if (!ends_with(name, ".127.in-addr.arpa") && !ends_with(name, "0.0.0.0.in-addr.arpa") &&
        !ends_with(name, ".0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.ip6.arpa"))
        blocked_add(notify->blocked, BLOCKED_NETWORK, name);

    static const unsigned char one_question_only[] = {0, 1, 0, 0, 0, 0, 0, 0};
    packet[2] = IS_RESPONSE | (packet[2] & RECURSION_DESIRED);
    packet[3] = RECURSION_AVAILABLE | REFUSED;
    memcpy(packet + 4, one_question_only, sizeof one_question_only);
    sendto(resolver, packet, length, 0, (struct sockaddr *)&asker, asker_length);
}
