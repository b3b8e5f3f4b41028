/* Preloaded into every process that the tests start. It refuses, and logs, any attempt to reach or listen beyond
   loopback. Being below Python, it also sees what Rust and C libraries do. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

static int refuse(const char *call, const char *host) {
    FILE *log = fopen(getenv("LOOPBACK_ONLY_LOG"), "a");
    fprintf(log, "%s: %s %s\n", program_invocation_name, call, host);
    fclose(log);
    errno = ENETUNREACH;
    return 1;
}

static int beyond(const char *call, const struct sockaddr *to, socklen_t size) {
    char host[NI_MAXHOST] = "";
    if (!to || (to->sa_family != AF_INET && to->sa_family != AF_INET6)) return 0;
    getnameinfo(to, size, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    return strncmp(host, "127.", 4) && strncmp(host, "::ffff:127.", 11) && strcmp(host, "::1") && refuse(call, host);
}

int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t size) {
    return beyond("connect", to.__sockaddr__, size) ? -1 : REAL(connect)(fd, to, size);
}

int bind(int fd, __CONST_SOCKADDR_ARG to, socklen_t size) {
    return beyond("bind", to.__sockaddr__, size) ? -1 : REAL(bind)(fd, to, size);
}

ssize_t sendto(int fd, const void *data, size_t length, int flags, __CONST_SOCKADDR_ARG to, socklen_t size) {
    return beyond("sendto", to.__sockaddr__, size) ? -1 : REAL(sendto)(fd, data, length, flags, to, size);
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found) {
    struct in6_addr bits;
    int numeric = !host || inet_pton(AF_INET, host, &bits) || inet_pton(AF_INET6, host, &bits);
    if (!numeric && strcmp(host, "localhost") && refuse("look up", host)) return EAI_NONAME;
    return REAL(getaddrinfo)(host, port, hints, found);
}
