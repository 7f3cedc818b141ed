/* Recognises the usual ways in which a host refuses user namespaces. */
#include "confine/steps.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct {
    const char *path;
    char refusing;
    const char *fix;
} sysctls[] = {
    {"/proc/sys/user/max_user_namespaces", '0',
     "User namespaces are turned off. Fix: sysctl -w user.max_user_namespaces=15000"},
    {"/proc/sys/user/max_net_namespaces", '0',
     "Network namespaces are turned off. Fix: sysctl -w user.max_net_namespaces=15000"},
    {"/proc/sys/kernel/unprivileged_userns_clone", '0',
     "User namespaces are for root only. Fix: sysctl -w kernel.unprivileged_userns_clone=1"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1',
     "AppArmor restricts user namespaces, as on Ubuntu 24.04. Fix: load deploy/apparmor/glovebox, "
     "or sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"},
};

static bool begins_with(const char *path, char wanted)
{
    char first = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool matches = read(fd, &first, 1) == 1 && first == wanted;
    close(fd);
    return matches;
}

const char *host_explain_refusal(void)
{
    for (size_t i = 0; i < COUNT_OF(sysctls); i++)
        if (begins_with(sysctls[i].path, sysctls[i].refusing))
            return sysctls[i].fix;
    if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER)
        return "A seccomp filter is in force, probably Docker's default profile or systemd's "
               "RestrictNamespaces. Fix: run the container with --security-opt "
               "seccomp=deploy/seccomp.json, or use deploy/glovebox.service. Where AppArmor or a "
               "sysctl refuses user namespaces too, see docs/operations.md";
    return "The host must let ordinary users create user namespaces and mount in them. Fix: check "
           "the sysctls user.max_*_namespaces, AppArmor or SELinux denials, a container's seccomp "
           "profile, and that this is no chroot; see docs/operations.md";
}
