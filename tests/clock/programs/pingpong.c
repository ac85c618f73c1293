// Passes a byte round a ring of processes over loopback TCP, and prints how often it timed out.
// One of them is always at work, yet each is nearly always asleep.
#include <assert.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define RING 6
#define ROUNDS 500

static void link_pair(int *from, int *to) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
    *from = socket(AF_INET, SOCK_STREAM, 0);
    assert(connect(*from, (void *)&address, sizeof address) == 0);
    *to = accept(listener, NULL, NULL);
}

int main(void) {
    int in[RING], out[RING], seat = 0, timeouts = 0;
    for (int i = 0; i < RING; i++) link_pair(&out[i], &in[(i + 1) % RING]);
    for (int i = 1; i < RING && !seat; i++)
        if (fork() == 0) seat = i;
    char byte = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (seat == 0) assert(write(out[0], &byte, 1) == 1);
        while (poll(&(struct pollfd){in[seat], POLLIN, 0}, 1, 1000) == 0) timeouts++;
        assert(read(in[seat], &byte, 1) == 1);
        if (seat != 0) assert(write(out[seat], &byte, 1) == 1);
    }
    if (seat != 0) return 0;
    while (wait(NULL) > 0) {
    }
    printf("%d\n", timeouts);
}
