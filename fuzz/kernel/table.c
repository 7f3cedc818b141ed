/* The broker's descriptors, and its epoll instance, which is level-triggered. */
#include "kernel/sim.h"

#include "support/fuzz.h"

#include <errno.h>

static struct table {
    struct slot {
        struct sim_file *file;
        struct epoll_event watch; /* its events are 0 if it is not watched */
    } slots[SIM_MAX_FDS];
    int limit, used, turn;
} table;

void sim_clear_table(void)
{
    table = (struct table){.limit = SIM_MAX_FDS};
}

void sim_limit_descriptors(int most)
{
    table.limit = most < SIM_MAX_FDS ? most : SIM_MAX_FDS;
}

int sim_install(struct sim_file *file)
{
    for (int fd = 0; fd < table.limit; fd++) {
        if (!table.slots[fd].file) {
            table.slots[fd].file = file;
            table.used += fd == table.used;
            return fd;
        }
    }
    errno = EMFILE;
    return -1;
}

struct sim_file *sim_look_up(int fd)
{
    return fd >= 0 && fd < SIM_MAX_FDS ? table.slots[fd].file : NULL;
}

void sim_close_descriptor(int fd)
{
    REQUIRE(sim_look_up(fd));
    sim_close(table.slots[fd].file);
    table.slots[fd] = (struct slot){0};
}

bool sim_watch(int operation, int fd, struct epoll_event event)
{
    REQUIRE(sim_look_up(fd));
    struct slot *slot = &table.slots[fd];
    bool is_watched = slot->watch.events != 0;
    if (slot->file->kind == SIM_DISK || is_watched == (operation == EPOLL_CTL_ADD)) {
        errno = slot->file->kind == SIM_DISK ? EPERM : is_watched ? EEXIST : ENOENT;
        return false;
    }
    slot->watch = event;
    slot->watch.events = operation == EPOLL_CTL_DEL ? 0 : event.events | EPOLLERR | EPOLLHUP;
    return true;
}

uint32_t sim_watched(int fd)
{
    return sim_look_up(fd) ? table.slots[fd].watch.events : 0;
}

/* If more are ready than fit, the others come first next time. */
int sim_collect_events(struct epoll_event *events, int capacity)
{
    int count = 0;
    for (int i = 0; i < table.used && count < capacity; i++) {
        const struct slot *slot = &table.slots[table.turn++ % table.used];
        events[count] = slot->watch;
        events[count].events &= slot->watch.events ? sim_poll(slot->file) : 0;
        count += events[count].events != 0;
    }
    table.turn %= table.used > 0 ? table.used : 1;
    return count;
}
