"""What the sandbox promises of its filter, kept apart from policy.c so that a lost row shows."""

from errno import ENOSYS, EPERM
from typing import NamedTuple

from bpf import ALLOW, ERRNO, KILL, wide, word


class Promise(NamedTuple):
    calls: str
    outcome: str
    when: str = "true"
    modes: str = "allowlist denylist"


def gives(verdict: int) -> str:
    return f"(= verdict {word(verdict)})"


def int_is(argument: int, value: int) -> str:
    """The kernel reads an int from the low half, whatever the high half holds."""
    return f"(= ((_ extract 31 0) arg{argument}) {word(value)})"


REFUSED = f"(not {gives(ALLOW)})"
THREAD = f"(= arg0 {wide(0x3D0F00)})"  # the flags of glibc's pthread_create
SHARED_ANONYMOUS = f"(= (bvand arg3 {wide(0x21)}) {wide(0x21)})"
PRIVATE_ANONYMOUS = f"(= arg3 {wide(0x22)})"
F_SETPIPE_SZ = 1031
PR_SET_PDEATHSIG = 1

PROMISES = [
    # No process, no program, no change to the sandbox or the kernel.
    Promise("execve execveat fork vfork ptrace mount umount2 unshare setns", gives(KILL)),
    Promise("bpf init_module kexec_load keyctl perf_event_open", gives(KILL)),
    Promise("clone", gives(KILL), when=f"(not {THREAD})"),
    Promise("clone", gives(ALLOW), when=THREAD),
    Promise("clone3", gives(ERRNO | ENOSYS)),
    Promise("socket socketpair connect bind listen accept accept4", gives(ERRNO | EPERM)),
    Promise("io_uring_setup io_uring_enter io_uring_register", REFUSED),
    Promise("open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr", REFUSED),
    # No life after the broker's, and no hold on another process.
    Promise("prctl", REFUSED, when=int_is(0, PR_SET_PDEATHSIG)),
    Promise("kill tgkill", REFUSED, when=f"(not {int_is(0, 1)})"),
    Promise("prlimit64", REFUSED, when=f"(not (or {int_is(0, 0)} {int_is(0, 1)}))"),
    Promise("process_vm_readv process_vm_writev pidfd_getfd", REFUSED),
    # No memory that the watchdog can't see.
    Promise("memfd_create memfd_secret shmget msgget semget", REFUSED),
    Promise("mmap", REFUSED, when=SHARED_ANONYMOUS),
    Promise("fcntl", REFUSED, when=int_is(1, F_SETPIPE_SZ)),
    Promise("setsockopt sendmsg sendmmsg", REFUSED),
    # A program still works, and the modes differ only in what is unlisted.
    Promise("read write openat close futex getrandom exit_group", gives(ALLOW)),
    Promise("mmap", gives(ALLOW), when=PRIVATE_ANONYMOUS),
    Promise("mincore", gives(ERRNO | ENOSYS), modes="allowlist"),
    Promise("mincore", gives(ALLOW), modes="denylist"),
]
