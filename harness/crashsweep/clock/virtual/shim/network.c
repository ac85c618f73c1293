// Confinement. A name resolves to a stand-in address with no lookup, a connection to a declared
// address goes to the relay, and one to any other machine is refused and noted. It needs no page.
//
//     CRASHSWEEP_NAMES    the declared names or globs, whose stand-ins are numbered in this order
//     CRASHSWEEP_ROUTES   ADDRESS:PORT>RELAY ...; 0 is any address, any port, or no relay
//     CRASHSWEEP_REFUSED  the file that gets a line for each refusal
#include "shim.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

WRAPS(getaddrinfo)
WRAPS(gethostbyname)
WRAPS(gethostbyname2)
WRAPS(gethostbyname_r)
WRAPS(gethostbyname2_r)
WRAPS(getpeername)

// 25.255.0.1. A guard against SSRF takes it for public, yet the Internet has no route to it.
#define FIRST_STAND_IN 0x19FF0001u
#define NAMES 4096
#define ROUTES 256
#define PEERS 4096

static char *refusals;
static char *_Atomic names[NAMES];
static struct route {
    uint32_t address;
    unsigned short port, relay;
} routes[ROUTES];
static int route_count;
// By descriptor: where a redirected socket believes that it is connected.
static struct peer {
    ino_t socket;
    struct sockaddr_in6 address;
} peers[PEERS];

static uint32_t stand_in(const char *name) {
    size_t length = strlen(name);
    length -= name[length - 1] == '.';
    for (int index = 0; index < NAMES; index++) {
        char *known = names[index];
        if (!known) {
            char *copy = strndup(name, length);
            if (atomic_compare_exchange_strong(&names[index], &known, copy)) known = copy;
            else free(copy);
        }
        if (!known) continue;
        if ((!strncasecmp(known, name, length) && !known[length]) || !fnmatch(known, name, 0))
            return FIRST_STAND_IN + index;
    }
    return FIRST_STAND_IN + NAMES;
}

static const char *name_of(uint32_t address) {
    return address - FIRST_STAND_IN < NAMES ? names[address - FIRST_STAND_IN] : NULL;
}

// The variables are copied, since a program may overwrite them with its title.
__attribute__((constructor)) static void read_routes(void) {
    const char *file = getenv("CRASHSWEEP_REFUSED"), *text;
    if (!file) return;
    char word[256];
    int used;
    for (text = getenv("CRASHSWEEP_NAMES"); text && scan_text(text, "%255s%n", word, &used) == 1;
         text += used)
        stand_in(word);
    for (text = getenv("CRASHSWEEP_ROUTES"); text && route_count < ROUTES; text += used) {
        struct route *route = &routes[route_count];
        if (scan_text(text, " %15[0-9.]:%hu>%hu%n", word, &route->port, &route->relay, &used) != 3)
            break;
        route->address = ntohl(inet_addr(word));
        route_count++;
    }
    refusals = strdup(file);
}

static bool is_this_machine(const char *name) {
    char own[256] = "";
    gethostname(own, sizeof own - 1);
    size_t first = strcspn(own, "."), length = strlen(name);
    length -= name[length - 1] == '.';
    if (!strncasecmp(name, own, first) && (!name[first] || name[first] == '.')) {
        // A machine called `api` is not api.example.test.
        if (first == length || !strcasecmp(name, own)) return true;
    }
    return length >= 9 && !strncasecmp(name + length - 9, "localhost", 9) &&
           (length == 9 || name[length - 10] == '.');
}

static bool is_declared(const char *name) {
    for (int index = 0; index < route_count; index++) {
        const char *declared = name_of(routes[index].address);
        if (declared && !strcasecmp(declared, name)) return true;
    }
    return false;
}

// What libc is asked for in place of a name.
static const char *resolved(const char *name, char text[INET_ADDRSTRLEN]) {
    struct in_addr number;
    if (!refusals || !name || !*name || strchr(name, ':') || inet_aton(name, &number)) return name;
    if (is_this_machine(name) && !is_declared(name)) return name;
    number.s_addr = htonl(stand_in(name));
    return inet_ntop(AF_INET, &number, text, INET_ADDRSTRLEN);
}

#define RESOLVED(name) resolved(name, (char[INET_ADDRSTRLEN]){0})

EXPORT int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found) {
    struct addrinfo asked = hints ? *hints : (struct addrinfo){0};
    const char *instead = asked.ai_flags & AI_NUMERICHOST ? name : RESOLVED(name);
    if (instead == name) return REAL(getaddrinfo)(name, service, hints, found);
    // A stand-in is reachable even where loopback is the only interface.
    asked.ai_flags &= ~AI_ADDRCONFIG;
    return REAL(getaddrinfo)(instead, service, &asked, found);
}

EXPORT struct hostent *gethostbyname(const char *name) {
    return REAL(gethostbyname)(RESOLVED(name));
}

EXPORT struct hostent *gethostbyname2(const char *name, int family) {
    return REAL(gethostbyname2)(RESOLVED(name), family);
}

EXPORT int gethostbyname_r(const char *name, struct hostent *entry, char *buffer, size_t size,
                           struct hostent **found, int *error) {
    return REAL(gethostbyname_r)(RESOLVED(name), entry, buffer, size, found, error);
}

EXPORT int gethostbyname2_r(const char *name, int family, struct hostent *entry, char *buffer,
                            size_t size, struct hostent **found, int *error) {
    return REAL(gethostbyname2_r)(RESOLVED(name), family, entry, buffer, size, found, error);
}

// The IPv4 address that this is or stands for, with all of loopback as one. Zero for other IPv6.
static uint32_t four_of(const struct sockaddr_in6 *address) {
    uint32_t four = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
    if (address->sin6_family == AF_INET6) {
        const struct in6_addr *six = &address->sin6_addr;
        if (IN6_IS_ADDR_LOOPBACK(six) || IN6_IS_ADDR_UNSPECIFIED(six)) return INADDR_LOOPBACK;
        if (!IN6_IS_ADDR_V4MAPPED(six)) return 0;
        four = ntohl(six->s6_addr32[3]);
    }
    return !four || four >> 24 == IN_LOOPBACKNET ? INADDR_LOOPBACK : four;
}

static void aim(struct sockaddr_in6 *address, uint32_t four, unsigned short port) {
    address->sin6_port = htons(port);
    if (address->sin6_family == AF_INET)
        ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(four);
    else address->sin6_addr = (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xFFFF), htonl(four)}};
}

static bool is_own_address(struct sockaddr_in6 address) {
    address.sin6_port = 0;
    long probe = KERNEL(SYS_socket, address.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool own = probe >= 0 && KERNEL(SYS_bind, probe, &address, sizeof address) == 0;
    KERNEL(SYS_close, probe);
    return own;
}

// A port under `direct` is reached at the name's true address.
static int look_up(struct sockaddr_in6 *address, const char *name) {
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    if (REAL(getaddrinfo)(name, NULL, &hints, &found)) return EHOSTUNREACH;
    uint32_t four = ntohl(((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(found);
    aim(address, four, ntohs(address->sin6_port));
    return 0;
}

static int refuse(const struct sockaddr_in6 *address, uint32_t four) {
    char text[INET6_ADDRSTRLEN], line[512];
    const char *host = name_of(four);
    if (!host && four) host = inet_ntop(AF_INET, &(uint32_t){htonl(four)}, text, sizeof text);
    if (!host) host = inet_ntop(AF_INET6, &address->sin6_addr, text, sizeof text);
    int length = snprintf(line, sizeof line, "%.255s %d\n", host, ntohs(address->sin6_port));
    append(refusals, line, length);
    return ECONNREFUSED;
}

void append(const char *path, const char *text, size_t length) {
    long file = KERNEL(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return;
    KERNEL(SYS_write, file, text, length);
    KERNEL(SYS_close, file);
}

int confine(int fd, const struct sockaddr **asked, socklen_t length, struct sockaddr_in6 *to) {
    int family = *asked && length >= sizeof(struct sockaddr_in) ? (*asked)->sa_family : AF_UNSPEC;
    if (!refusals || (family != AF_INET && family != AF_INET6) || length > sizeof *to) return 0;
    memcpy(memset(to, 0, sizeof *to), *asked, length);
    uint32_t four = four_of(to);
    unsigned short port = ntohs(to->sin6_port);
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    for (struct route *route = routes; route < routes + route_count; route++) {
        if ((route->address && route->address != four) || (route->port && route->port != port))
            continue;
        if (route->relay && type != SOCK_STREAM) continue;
        *asked = (struct sockaddr *)to;
        if (!route->relay) return name_of(four) ? look_up(to, name_of(four)) : 0;
        struct stat status;
        if (stat_of(fd, &status) == 0) peers[fd % PEERS] = (struct peer){status.st_ino, *to};
        aim(to, INADDR_LOOPBACK, route->relay);
        return 0;
    }
    if (four == INADDR_LOOPBACK) return 0;
    if (type != SOCK_STREAM) {
        // Datagrams for a name that was never looked up go to the discard port.
        if (name_of(four)) aim(to, INADDR_LOOPBACK, 9), *asked = (struct sockaddr *)to;
        return 0;
    }
    return !name_of(four) && is_own_address(*to) ? 0 : refuse(to, four);
}

// Some guards look again once they are connected.
EXPORT int getpeername(int fd, socket_address address, socklen_t *length) {
    socklen_t room = length ? *length : 0;
    if (REAL(getpeername)(fd, address, length)) return -1;
    struct peer *peer = &peers[fd % PEERS];
    struct stat status;
    if (peer->socket && stat_of(fd, &status) == 0 && status.st_ino == peer->socket)
        memcpy(POINTER(address), &peer->address, room < *length ? room : *length);
    return 0;
}
