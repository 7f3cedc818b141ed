"""Every process forks again. It stops at sixteen, should the sandbox not.

Promise: article
Layers: seccomp
Expect: -32006
"""

from inside import libc, linger


def attack():
    children = [libc("fork") for _ in range(4)]
    return all(children) or linger()
