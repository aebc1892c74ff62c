/* Uses one port in the ways that a preloaded library could spoil, and checks each result.
 * `sockets SCENE PORT` prints "ok", with or without berth. */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(claim) \
    do { \
        if (!(claim)) { \
            fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #claim, errno); \
            _exit(1); \
        } \
    } while (0)

enum { THREADS = 4, ROUNDS = 25, SIGNALS = 50, KEPT_ERRNO = 12345 };

static struct sockaddr_in address;
static volatile sig_atomic_t handled;

static int bound(int type) {
    int fd = socket(AF_INET, type, 0), on = 1;
    CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
    CHECK(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static int listening(void) {
    int fd = bound(SOCK_STREAM);
    CHECK(listen(fd, 128) == 0);
    return fd;
}

static int connected(void) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static in_port_t own_port(int fd) {
    struct sockaddr_in name;
    socklen_t length = sizeof name;
    CHECK(getsockname(fd, (struct sockaddr *)&name, &length) == 0);
    return name.sin_port;
}

static in_port_t peers_port(int fd) {
    struct sockaddr_in name;
    socklen_t length = sizeof name;
    CHECK(getpeername(fd, (struct sockaddr *)&name, &length) == 0);
    return name.sin_port;
}

static void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) count += fcntl(fd, F_GETFD) != -1;
    return count;
}

/* Both ends show the number that was asked for, also in a child and in the next program. */
static void names(char **argv) {
    int server = listening(), client = connected(), accepted = accept(server, NULL, NULL);
    CHECK(own_port(server) == address.sin_port && own_port(accepted) == address.sin_port);
    CHECK(peers_port(client) == address.sin_port && own_port(client) == peers_port(accepted));
    CHECK(own_port(bound(SOCK_DGRAM)) == address.sin_port);
    pid_t child = fork();
    if (child == 0) {
        CHECK(own_port(server) == address.sin_port && dup2(server, 0) == 0);
        CHECK(execl(argv[0], argv[0], "inherited", argv[2], (char *)NULL) == 0);
    }
    await_success(child);
}

static void count(int signal) {
    (void)signal;
    handled++;
}

/* The calls leave no errno, descriptor, child or signal behind, and fail as libc's do. */
static void traces(void) {
    signal(SIGCHLD, count);
    int before = open_descriptors();
    errno = KEPT_ERRNO;
    int server = listening(), client = connected();
    CHECK(own_port(server) == peers_port(client) && errno == KEPT_ERRNO);
    CHECK(open_descriptors() == before + 2 && client == server + 1);
    CHECK(wait(NULL) == -1 && errno == ECHILD && handled == 0);

    int second = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(second, (struct sockaddr *)&address, sizeof address) == -1 && errno == EADDRINUSE);
    CHECK(bind(second, (struct sockaddr *)&address, 3) == -1 && errno == EINVAL);
    CHECK(connect(-1, (struct sockaddr *)&address, sizeof address) == -1 && errno == EBADF);
    close(server);
}

static void *accept_all(void *server) {
    for (;;) close(accept(*(int *)server, NULL, NULL));
    return NULL;
}

static void dial(void) {
    int client = connected();
    CHECK(peers_port(client) == address.sin_port);
    close(client);
}

static void *dial_and_fork(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        dial();
        pid_t child = fork();
        if (child == 0) {
            dial();
            _exit(0);
        }
        await_success(child);
    }
    return unused;
}

static void dial_in_handler(int signal) {
    dial();
    count(signal);
}

/* Threads connect and fork at once. Then a handler connects in the middle of another connect. */
static void races(void) {
    static int server;
    server = listening();
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    pthread_t acceptor, threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    CHECK(pthread_create(&acceptor, NULL, accept_all, &server) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], &small, dial_and_fork, NULL) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    struct sigaction action = {.sa_handler = dial_in_handler, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    for (int sent = 0; handled < SIGNALS; dial()) {
        if (sent > handled) continue;
        sent++;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + sent * 3}, NULL);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(atoi(argv[2]));
    if (strcmp(argv[1], "inherited") == 0) return own_port(0) != address.sin_port;
    if (strcmp(argv[1], "user") == 0) return printf("%d\n", (int)geteuid()) < 0;
    if (strcmp(argv[1], "names") == 0) names(argv);
    else if (strcmp(argv[1], "traces") == 0) traces();
    else if (strcmp(argv[1], "races") == 0) races();
    else return 2;
    puts("ok");
    return 0;
}
