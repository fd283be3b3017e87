#include "common/privileges.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

int privileges_drop(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {{0}};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (syscall(SYS_capget, &header, held) < 0)
        return negative_errno();

    if (held[0].effective & CAP_TO_MASK(CAP_SETPCAP)) {
        /* The kernel may know more capabilities than these headers do: go on until it says EINVAL. */
        unsigned long capability = 0;
        while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
            capability++;
        if (errno != EINVAL)
            return negative_errno();
    }
    /* The ambient set empties with the permitted one. */
    if (syscall(SYS_capset, &header, none) < 0)
        return negative_errno();
    return checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}
