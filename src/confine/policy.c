#include "confine/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* clang-format off */
#define KILL         POLICY_KILL, 0
#define FAIL(error)  POLICY_ERRNO, error
#define PRETEND      POLICY_ERRNO, 0
#define ALLOW        POLICY_ALLOW, 0

#define ALWAYS                        {POLICY_ALWAYS, 0, 0, 0}
#define MASKED(argument, mask, value) {POLICY_MASKED_EQUAL, argument, mask, value}
#define HAS(argument, bits)           MASKED(argument, bits, bits)
/* The kernel reads these arguments as 32 bits, so the high half must not count. */
#define IS(argument, value)           MASKED(argument, UINT32_MAX, value)
#define IS_NOT(argument, value)       {POLICY_NOT_EQUAL, argument, UINT64_MAX, value}

#define PEER_PIDFD 77 /* SO_PEERPIDFD, from Linux 6.5 */

#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | \
                      CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

const struct policy_row policy_rows[] = {
    /* No honest program makes these calls. */
    {"execve execveat", KILL, ALWAYS, "starts a program"},
    {"fork vfork", KILL, ALWAYS, "starts a process"},
    {"clone", KILL, IS_NOT(0, THREAD_FLAGS), "anything but exactly a thread"},
    {"ptrace", KILL, ALWAYS, "controls another process"},
    {"mount umount2 pivot_root chroot", KILL, ALWAYS, "changes the filesystem"},
    {"unshare setns", KILL, ALWAYS, "a new user namespace would bring capabilities back"},
    {"bpf perf_event_open", KILL, ALWAYS, "runs code in the kernel, or watches it"},
    {"init_module finit_module delete_module kexec_load kexec_file_load", KILL, ALWAYS,
     "changes the kernel"},
    {"keyctl", KILL, ALWAYS, "keyrings are inherited from the host"},

    /* A library may try these, and should be able to fall back. */
    {"clone3", FAIL(ENOSYS), ALWAYS, "its flags are out of a filter's sight; libc falls back"},
    {"socket socketpair connect bind listen accept accept4", FAIL(EPERM), ALWAYS, "no sockets"},
    {"io_uring_setup io_uring_enter io_uring_register", FAIL(EPERM), ALWAYS,
     "makes calls that no filter sees"},
    {"open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr", FAIL(EPERM), ALWAYS,
     "the new mount API"},
    {"open_by_handle_at name_to_handle_at", FAIL(EPERM), ALWAYS, "opens files without a path"},
    {"add_key request_key", FAIL(EPERM), ALWAYS, "keyrings are inherited from the host"},
    {"syslog", FAIL(EPERM), ALWAYS, "the kernel's log"},
    {"userfaultfd modify_ldt personality", FAIL(EPERM), ALWAYS, "tools of kernel exploits"},
    {"sendto recvfrom", FAIL(EPERM), HAS(3, MSG_OOB), "fragile kernel code that nothing needs"},
    {"prctl", FAIL(EPERM), IS(0, PR_SET_DUMPABLE), "a core dump could go to the host's handler"},
    {"ioctl", FAIL(EPERM), IS(1, TIOCSTI), "types into a terminal"},
    {"ioctl", FAIL(EPERM), IS(1, TIOCLINUX), "pastes into a console"},
    {"ioctl", FAIL(EPERM), MASKED(1, 0xffffff00, SOCK_IOC_TYPE << 8),
     "network interfaces, and aiming SIGIO, through the channel"},

    /* Other processes. The executor is PID 1. */
    {"kill tgkill", FAIL(EPERM), IS_NOT(0, 1), "signals another process"},
    {"tkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open pidfd_send_signal", FAIL(EPERM), ALWAYS,
     "signals another process"},
    {"fcntl", FAIL(EPERM), IS(1, F_SETOWN), "aims SIGIO at another process"},
    {"fcntl", FAIL(EPERM), IS(1, F_SETOWN_EX), "aims SIGIO at another process"},
    {"getsockopt", FAIL(EPERM), IS(2, PEER_PIDFD), "a handle on the template"},
    {"prlimit64", FAIL(EPERM), IS_NOT(0, 0), "limits another process"},
    {"setpriority ioprio_set sched_setaffinity sched_setattr sched_setparam sched_setscheduler",
     FAIL(EPERM), ALWAYS, "slows another process, or its own death"},
    {"process_vm_readv process_vm_writev process_madvise process_mrelease pidfd_getfd kcmp "
     "migrate_pages move_pages", FAIL(EPERM), ALWAYS, "reaches into another process"},
    {"prctl", FAIL(EPERM), IS(0, PR_SET_PDEATHSIG), "would outlive the broker"},
    {"prctl", FAIL(EPERM), IS(0, PR_SET_MM), "rewrites what the watchdog reads"},

    /* Locks on a shown file would reach the host and other runs, and ranges cost kernel memory. */
    {"flock", PRETEND, ALWAYS, "there is no other process to lock out"},
    {"fcntl", PRETEND, IS(1, F_SETLK), "there is no other process to lock out"},
    {"fcntl", PRETEND, IS(1, F_SETLKW), "there is no other process to lock out"},
    {"fcntl", FAIL(EINVAL), IS(1, F_OFD_SETLK), "locks a shown file"},
    {"fcntl", FAIL(EINVAL), IS(1, F_OFD_SETLKW), "locks a shown file"},
    {"fcntl", FAIL(EINVAL), IS(1, F_SETLEASE), "stalls whoever opens a shown file"},
    {"fcntl", FAIL(EINVAL), IS(1, F_NOTIFY), "watches others use a shown folder"},
    {"fcntl", FAIL(EINVAL), IS(1, F_SET_RW_HINT), "marks a shown file for the next run"},
    {"fcntl", FAIL(EINVAL), HAS(1, 1040), "commands 1040 to 1055 are newer than Linux 6.1"},
    {"inotify_init inotify_init1 fanotify_init", FAIL(EPERM), ALWAYS,
     "watches others use a shown folder"},

    /* Memory that neither RSS nor RLIMIT_AS would see. */
    {"memfd_create memfd_secret", FAIL(EPERM), ALWAYS, "a file in memory, outside the scratch cap"},
    {"shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open",
     FAIL(EPERM), ALWAYS, "IPC objects hold kernel memory"},
    {"mmap", FAIL(EPERM), HAS(3, MAP_SHARED | MAP_ANONYMOUS), "stays when all but a page is gone"},
    {"mmap", FAIL(EPERM), HAS(3, MAP_HUGETLB), "huge pages are not in RSS"},
    {"prctl", FAIL(EPERM), IS(0, PR_SET_THP_DISABLE), "a huge page stays when most is unmapped"},
    {"fcntl", FAIL(EPERM), IS(1, F_SETPIPE_SZ), "enlarges a pipe"},
    {"setsockopt", FAIL(EPERM), ALWAYS, "enlarges the channel's buffers"},
    {"sendmsg sendmmsg", FAIL(EPERM), ALWAYS, "parks descriptors in the channel"},
    {"vmsplice splice tee", FAIL(EPERM), ALWAYS, "pins pages in a pipe"},
    {"sendfile", FAIL(ENOSYS), ALWAYS, "pins pages in a pipe; shutil falls back"},
    {"prctl", FAIL(EINVAL), HAS(0, 64), "options 64 to 127 are new; PR_FUTEX_HASH has no bound"},
    {"landlock_create_ruleset", FAIL(ENOSYS), ALWAYS, "rules are kernel memory"},
    {"io_setup", FAIL(EPERM), ALWAYS, "pins a ring, from a quota shared with the host"},
    {"setxattr lsetxattr fsetxattr", FAIL(EOPNOTSUPP), ALWAYS, "not counted by every tmpfs"},

    /* What CPython, its library and numerical packages use. */
    {"read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
     "close_range dup dup2 dup3 pipe pipe2 eventfd eventfd2", ALLOW, ALWAYS, "descriptors"},
    {"fcntl", ALLOW, MASKED(1, UINT32_MAX - 3, 0), "F_DUPFD, F_GETFD, F_SETFD and F_GETFL"},
    {"fcntl", ALLOW, IS(1, F_SETFL), "non-blocking descriptors"},
    {"fcntl", ALLOW, IS(1, F_GETLK), "SQLite asks who holds a lock"},
    {"fcntl", ALLOW, IS(1, F_DUPFD_CLOEXEC), "os.dup"},
    {"sendto recvfrom shutdown getsockname getpeername getsockopt", ALLOW, ALWAYS,
     "the channel, which is the only socket"},
    {"ioctl", ALLOW, IS(1, FIONBIO), "non-blocking descriptors"},
    {"ioctl", ALLOW, IS(1, FIONREAD), "bytes waiting"},
    {"ioctl", ALLOW, IS(1, FIOCLEX), "os.set_inheritable"},
    {"ioctl", ALLOW, IS(1, FIONCLEX), "os.set_inheritable"},
    {"ioctl", ALLOW, IS(1, TCGETS), "isatty"},
    {"ioctl", ALLOW, IS(1, TIOCGWINSZ), "a terminal's size"},
    {"poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait",
     ALLOW, ALWAYS, "waiting"},
    {"open openat creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
     "faccessat2 readlink readlinkat getdents getdents64 getcwd chdir fchdir getxattr lgetxattr "
     "fgetxattr listxattr llistxattr flistxattr", ALLOW, ALWAYS, "finding and opening files"},
    {"mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat "
     "mknod mknodat truncate ftruncate fallocate fadvise64 fsync fdatasync chmod fchmod fchmodat "
     "chown fchown lchown fchownat utimensat umask", ALLOW, ALWAYS, "working in the scratch folder"},
    {"brk mmap munmap mremap mprotect madvise msync", ALLOW, ALWAYS, "memory"},
    {"clone exit futex set_robust_list set_tid_address rseq gettid sched_yield sched_getaffinity "
     "getcpu", ALLOW, ALWAYS, "threads"},
    {"prctl", ALLOW, IS(0, PR_SET_NAME), "names a thread"},
    {"prctl", ALLOW, IS(0, PR_GET_NAME), "a thread's name"},
    {"prctl", ALLOW, IS(0, PR_CAPBSET_READ), "shows that no capability is left"},
    {"prctl", ALLOW, IS(0, PR_GET_NO_NEW_PRIVS), "shows that none can be gained"},
    {"prctl", ALLOW, IS(0, PR_GET_SECCOMP), "shows that this filter is loaded"},
    {"rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
     "sigaltstack kill tgkill pause alarm getitimer setitimer restart_syscall", ALLOW, ALWAYS,
     "its own signals"},
    {"clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage",
     ALLOW, ALWAYS, "time"},
    {"getpid getppid getuid geteuid getgid getegid getresuid getresgid getgroups getpgrp getpgid "
     "getsid getpriority capget uname sysinfo", ALLOW, ALWAYS, "facts about itself"},
    {"getrlimit setrlimit prlimit64", ALLOW, ALWAYS, "its own limits, which can only fall"},
    {"wait4 waitid", ALLOW, ALWAYS, "learns that it has no children"},
    {"getrandom", ALLOW, ALWAYS, "random bytes"},
    {"exit_group", ALLOW, ALWAYS, "ends"},
};
/* clang-format on */

const size_t policy_row_count = sizeof policy_rows / sizeof policy_rows[0];
