/* The least that a broker could do: start a program on a socket, and copy bytes between that
 * socket and our own stdin and stdout without looking at them. Usage: relay PROGRAM ARGUMENT... */
#include <err.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

/* Returns false at the end of input. */
static bool copy(int from, int to)
{
    static char bytes[65536];
    ssize_t size = read(from, bytes, sizeof bytes);
    if (size < 0)
        err(1, "read");
    if (size > 0 && write(to, bytes, (size_t)size) != size)
        err(1, "write");
    return size > 0;
}

static int start(char **command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        err(1, "socketpair");
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        if (dup2(ends[1], STDIN_FILENO) >= 0 && dup2(ends[1], STDOUT_FILENO) >= 0)
            execv(command[0], command);
        err(1, "%s", command[0]);
    }
    close(ends[1]);
    return ends[0];
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: relay PROGRAM ARGUMENT...");
    int child = start(argv + 1);
    struct pollfd sides[] = {{STDIN_FILENO, POLLIN, 0}, {child, POLLIN, 0}};
    while (poll(sides, 2, -1) > 0) {
        if (sides[0].revents && !copy(STDIN_FILENO, child))
            return 0;
        if (sides[1].revents && !copy(child, STDOUT_FILENO))
            return 0;
    }
    err(1, "poll");
}
