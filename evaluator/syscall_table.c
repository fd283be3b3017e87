/* All that code in an evaluator may ask of the kernel. Anything else fails with ENOSYS, which libraries take
 * for an old kernel and work around. A call for another architecture kills the process.
 *
 * Absent on purpose: namespaces and mounts, ptrace, io_uring, bpf, perf, userfaultfd and keyrings (the usual
 * ways to kernel bugs); sendfile, vmsplice and tee (they put the host's cached pages in a pipe); inotify,
 * mincore and sync (they watch or load the host); memfd_create and System V IPC (memory outside scratch_mb);
 * and clone3, whose flags a filter can't read. */
#include "evaluator/syscall_table.h"

#include "evaluator/job_protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* clang-format off */
#define ALLOW(names, reason) {names, reason, SCMP_ACT_ALLOW, {{0}}}
#define ALLOW_IF(names, argument, value, reason) {names, reason, SCMP_ACT_ALLOW, {{argument, SCMP_CMP_EQ, value, 0}}}
#define REFUSE(names, error, reason) {names, reason, SCMP_ACT_ERRNO(error), {{0}}}
#define ALLOW_OWN_LIMIT(resource) \
    {"prlimit64", "resource.setrlimit, for itself", SCMP_ACT_ALLOW, {{0, SCMP_CMP_EQ, 0, 0}, {1, SCMP_CMP_EQ, resource, 0}}}
/* The kernel reads only the low half of an int, so a rule that refuses must not look at the high one. */
#define IF_BITS(names, argument, mask, value, action, reason) \
    {names, reason, action, {{argument, SCMP_CMP_MASKED_EQ, mask, value}}}
#define IF_INT(names, argument, value, action, reason) IF_BITS(names, argument, UINT32_MAX, value, action, reason)
#define IF_SHARED_FUTEX(mask, command, action, reason) \
    IF_BITS("futex", 1, FUTEX_PRIVATE_FLAG | (mask), command, action, reason)
/* clang-format on */

#define ASK_SUPERVISOR SCMP_ACT_NOTIFY
#define DO_NOTHING SCMP_ACT_ERRNO(0)
#define NO_SUCH_CALL SCMP_ACT_ERRNO(ENOSYS)

/* Distributions' headers lack some of these. */
enum {
    ADVICE_MERGEABLE = 12,
    ADVICE_COLD = 20,
    ADVICE_PAGE_OUT = 21,
    ADVICE_COLLAPSE = 25,
    OPTION_COOKIE = 57,
    OPTION_PASS_PIDFD = 76,
    OPTION_PEER_PIDFD = 77
};

#define NEW_NAMESPACES                                                                            \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

const struct syscall_rule syscall_rules[] = {
    ALLOW("read readv pread64 preadv preadv2 lseek", "reading files, pipes and sockets"),
    ALLOW("write writev pwrite64 pwritev pwritev2", "writing them"),
    ALLOW("open openat creat close close_range dup dup2 dup3", "descriptors"),
    ALLOW("stat lstat fstat newfstatat statx statfs fstatfs", "imports, os.stat and disk_usage"),
    ALLOW("access faccessat faccessat2 readlink readlinkat", "os.access and realpath"),
    ALLOW("getdents getdents64 getcwd chdir fchdir", "walking folders"),
    ALLOW("mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2", "scratch files"),
    ALLOW("link linkat symlink symlinkat mknod mknodat", "semaphores, archives and FIFOs"),
    ALLOW("chmod fchmod fchmodat chown fchown lchown fchownat umask", "shutil and tarfile"),
    ALLOW("utime utimes utimensat futimesat", "shutil.copy2 and Path.touch"),
    ALLOW("truncate ftruncate fallocate fsync fdatasync flock fadvise64", "sqlite3 and shared memory"),
    REFUSE("getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr", EOPNOTSUPP,
           "shutil expects this error"),
    REFUSE("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", EOPNOTSUPP, "likewise"),
    REFUSE("splice", EINVAL, "grep and cat then fall back to read"),

    ALLOW_IF("fcntl", 1, F_DUPFD, "shells move descriptors"),
    ALLOW_IF("fcntl", 1, F_DUPFD_CLOEXEC, "os.dup"),
    ALLOW_IF("fcntl", 1, F_GETFD, "os.get_inheritable"),
    ALLOW_IF("fcntl", 1, F_SETFD, "os.set_inheritable"),
    ALLOW_IF("fcntl", 1, F_GETFL, "fdopen"),
    ALLOW_IF("fcntl", 1, F_SETFL, "os.set_blocking"),
    ALLOW_IF("fcntl", 1, F_GETLK, "sqlite3 tests locks"),
    ALLOW_IF("fcntl", 1, F_SETLK, "sqlite3 takes them"),
    ALLOW_IF("fcntl", 1, F_SETLKW, "fcntl.lockf waits for them"),
    ALLOW_IF("fcntl", 1, JOB_OPEN_PROC_FILE, "a worker reads its own files in /proc"),
    ALLOW_IF("fcntl", 1, F_GETPIPE_SZ, "subprocess's pipesize"),
    ALLOW_IF("fcntl", 1, F_SETPIPE_SZ, "likewise"),
    ALLOW_IF("ioctl", 1, TCGETS, "isatty"),
    ALLOW_IF("ioctl", 1, TIOCGWINSZ, "pandas asks for the terminal's width"),
    ALLOW_IF("ioctl", 1, FIONREAD, "bytes waiting in a pipe"),
    ALLOW_IF("ioctl", 1, FIONBIO, "socket.setblocking"),
    ALLOW_IF("ioctl", 1, FIOCLEX, "Python sets close-on-exec this way"),
    ALLOW_IF("ioctl", 1, FIONCLEX, "and clears it"),
    ALLOW_IF("ioctl", 1, FICLONE, "Path.copy tries it first, and needs the real error"),

    ALLOW("brk mmap munmap mremap mprotect madvise msync membarrier", "memory"),
    ALLOW("futex set_robust_list set_tid_address rseq arch_prctl sched_yield", "threads"),
    {"clone",
     "threads and processes, in the same namespaces",
     SCMP_ACT_ALLOW,
     {{0, SCMP_CMP_MASKED_EQ, NEW_NAMESPACES, 0}}},
    ALLOW("fork vfork execve execveat wait4 waitid exit exit_group", "subprocess and multiprocessing"),
    ALLOW("getpid getppid gettid getpgid getpgrp getsid setpgid setsid", "process groups"),
    ALLOW("kill tkill tgkill pidfd_send_signal", "ending children; no other process is in sight"),
    ALLOW("rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending sigaltstack restart_syscall",
          "signal handlers"),
    ALLOW("rt_sigsuspend rt_sigtimedwait pause signalfd signalfd4", "waiting for signals"),
    ALLOW("getuid geteuid getgid getegid getresuid getresgid getgroups capget", "who am I"),
    ALLOW("setuid setgid setreuid setregid setresuid setresgid",
          "shells reset their ids; only one is mapped"),
    ALLOW("sched_getaffinity getcpu", "sizing thread pools"),
    ALLOW_IF("sched_setaffinity", 0, 0, "a thread may pin itself"),
    ALLOW("sched_getparam sched_getscheduler sched_get_priority_min sched_get_priority_max",
          "thread attributes"),
    ALLOW("getrlimit getrusage times getpriority", "resource"),
    ALLOW_IF("prlimit64", 2, 0, "reading limits"),
    ALLOW_OWN_LIMIT(RLIMIT_AS),
    ALLOW_OWN_LIMIT(RLIMIT_CPU),
    ALLOW_OWN_LIMIT(RLIMIT_DATA),
    ALLOW_OWN_LIMIT(RLIMIT_FSIZE),
    ALLOW_OWN_LIMIT(RLIMIT_NOFILE),
    ALLOW_OWN_LIMIT(RLIMIT_NPROC),
    ALLOW_OWN_LIMIT(RLIMIT_STACK),
    {"prlimit64",
     "succeeds and does nothing: at any limit but 1, a crash starts the host's crash reporter",
     SCMP_ACT_ERRNO(0),
     {{0, SCMP_CMP_EQ, 0, 0}, {1, SCMP_CMP_EQ, RLIMIT_CORE, 0}}},
    {"setpriority",
     "os.nice, but not for the supervisor",
     SCMP_ACT_ALLOW,
     {{0, SCMP_CMP_EQ, PRIO_PROCESS, 0}, {1, SCMP_CMP_EQ, 0, 0}}},
    ALLOW_IF("prctl", 0, PR_SET_NAME, "threads name themselves"),
    ALLOW_IF("prctl", 0, PR_GET_NAME, "and read the name"),
    ALLOW_IF("prctl", 0, PR_SET_PDEATHSIG, "workers that end with their parent"),
    ALLOW("landlock_create_ruleset landlock_add_rule landlock_restrict_self",
          "the job confines itself further"),

    ALLOW("clock_gettime clock_getres gettimeofday time nanosleep clock_nanosleep", "time"),
    ALLOW("alarm getitimer setitimer", "signal.alarm"),
    ALLOW("timer_create timer_settime timer_gettime timer_getoverrun timer_delete", "the timeout program"),
    ALLOW("timerfd_create timerfd_settime timerfd_gettime eventfd eventfd2", "event loops"),
    ALLOW("poll ppoll select pselect6 pipe pipe2", "waiting for pipes"),
    ALLOW("epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait", "asyncio"),
    ALLOW("getrandom uname sysinfo", "seeds, platform and free memory"),

    ALLOW_IF("socket socketpair", 0, AF_UNIX, "asyncio and multiprocessing talk to themselves"),
    {"socket socketpair", "no network of any kind", SCMP_ACT_ERRNO(EPERM), {{0, SCMP_CMP_NE, AF_UNIX, 0}}},
    ALLOW("bind listen accept accept4 connect shutdown", "multiprocessing's managers"),
    ALLOW("sendto recvfrom sendmsg recvmsg", "their messages and descriptors"),
    ALLOW("getsockname getpeername getsockopt setsockopt", "the socket module's set-up"),
    {0},
};

const struct syscall_rule syscall_rules_of_supervisor[] = {
    ALLOW_IF("prctl", 0, PR_SET_DUMPABLE, "the supervisor hides its descriptors"),
    ALLOW("seccomp", "the job loads its own filter, which refuses this and what follows"),
    ALLOW_IF("ioctl", 1, SECCOMP_IOCTL_NOTIF_RECV, "the supervisor takes a call of the job"),
    ALLOW_IF("ioctl", 1, SECCOMP_IOCTL_NOTIF_ID_VALID, "sees that it still waits"),
    ALLOW_IF("ioctl", 1, SECCOMP_IOCTL_NOTIF_SEND, "answers it"),
    ALLOW_IF("ioctl", 1, SECCOMP_IOCTL_NOTIF_ADDFD, "perhaps with a descriptor"),
    ALLOW_IF("ioctl", 1, LISTENER_SET_FLAGS, "on the caller's processor"),
    ALLOW("process_vm_readv process_vm_writev pidfd_open pidfd_getfd", "and reaches the call's arguments"),
    ALLOW_IF("fcntl", 1, F_SETSIG, "it marks a locked file"),
    ALLOW_IF("fcntl", 1, F_GETSIG, "and sees whether that was closed since"),
    {0},
};

const struct syscall_rule syscall_rules_of_separation[] = {
    IF_INT("fcntl", 1, F_GETLK, ASK_SUPERVISOR, "the kernel's locks are shared by all who can open the file"),
    IF_INT("fcntl", 1, F_SETLK, ASK_SUPERVISOR, "likewise"),
    IF_INT("fcntl", 1, F_SETLKW, ASK_SUPERVISOR, "likewise"),
    {"flock", "likewise", ASK_SUPERVISOR, {{0}}},
    IF_INT("fcntl", 1, JOB_OPEN_PROC_FILE, ASK_SUPERVISOR, "only the supervisor knows this command"),
    {"sysinfo", "it counts the machine's processes and free memory", ASK_SUPERVISOR, {{0}}},

    IF_SHARED_FUTEX(0x7F, FUTEX_WAIT, ASK_SUPERVISOR,
                    "whoever maps the same file can count and wake waiters"),
    IF_SHARED_FUTEX(0x7F, FUTEX_WAIT_BITSET, ASK_SUPERVISOR, "likewise"),
    IF_SHARED_FUTEX(0x7E, 2, NO_SUCH_CALL, "every other command but the two that wake"),
    IF_SHARED_FUTEX(0x7C, 4, NO_SUCH_CALL, "likewise"),
    IF_SHARED_FUTEX(0x7F, 8, NO_SUCH_CALL, "likewise"),
    IF_SHARED_FUTEX(0x7F, 11, NO_SUCH_CALL, "likewise"),
    IF_SHARED_FUTEX(0x7C, 12, NO_SUCH_CALL, "likewise"),
    IF_SHARED_FUTEX(0x10, 0x10, NO_SUCH_CALL, "likewise"),
    IF_SHARED_FUTEX(0x20, 0x20, NO_SUCH_CALL, "likewise"),
    IF_SHARED_FUTEX(0x40, 0x40, NO_SUCH_CALL, "likewise"),

    {"fadvise64", "it evicts pages that all runs read", DO_NOTHING, {{0}}},
    IF_INT("madvise", 2, ADVICE_COLD, DO_NOTHING, "likewise"),
    IF_INT("madvise", 2, ADVICE_PAGE_OUT, DO_NOTHING, "likewise"),
    IF_INT("madvise", 2, ADVICE_COLLAPSE, DO_NOTHING, "it regroups them"),
    IF_INT("madvise", 2, ADVICE_MERGEABLE, DO_NOTHING, "it merges pages with those of other runs"),

    IF_BITS("clone", 0, CLONE_PIDFD, CLONE_PIDFD, SCMP_ACT_ERRNO(EINVAL),
            "a pidfd's inode number counts the machine's processes"),
    IF_INT("getsockopt", 2, OPTION_PEER_PIDFD, SCMP_ACT_ERRNO(ENOPROTOOPT), "likewise"),
    IF_INT("setsockopt", 2, OPTION_PASS_PIDFD, SCMP_ACT_ERRNO(ENOPROTOOPT), "likewise"),
    IF_INT("getsockopt", 2, OPTION_COOKIE, SCMP_ACT_ERRNO(ENOPROTOOPT), "a cookie counts its sockets"),
    {0},
};

const struct syscall_rule syscall_rules_of_start[] = {
    ALLOW("prctl capset", "Sluis drops what is left and loads the filter, which then refuses these"),
    ALLOW("openat2", "runc 1.3.3 closes its descriptors through this, with no fallback"),
    {0},
};

const struct syscall_rule syscall_rules_of_nesting[] = {
    ALLOW("clone unshare", "the template gives each evaluator new namespaces; the filter then refuses these"),
    ALLOW("mount mount_setattr", "and mounts of its own"),
    ALLOW("prlimit64", "and lower limits"),
    {0},
};

const char *syscall_next_name(const char *rest, struct syscall_name *name)
{
    rest += strspn(rest, " ");
    size_t len = strcspn(rest, " ");
    snprintf(name->text, sizeof name->text, "%.*s", (int)len, rest);
    return len > 0 ? rest + len : NULL;
}

unsigned syscall_condition_count(const struct syscall_rule *rule)
{
    return rule->only_if[1].op ? 2 : rule->only_if[0].op ? 1 : 0;
}
