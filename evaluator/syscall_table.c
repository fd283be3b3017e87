/* All that code in an evaluator may ask of the kernel. Anything else fails with ENOSYS, which libraries take
 * for an old kernel and work around. A call for another architecture kills the process.
 *
 * Absent on purpose: namespaces and mounts, ptrace, io_uring, bpf, perf, userfaultfd and keyrings (the usual
 * ways to kernel bugs); sendfile, vmsplice and tee (they put the host's cached pages in a pipe); inotify,
 * mincore and sync (they watch or load the host); memfd_create and System V IPC (memory outside scratch_mb);
 * and clone3, whose flags a filter can't read. */
#include "evaluator/syscall_table.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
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
/* clang-format on */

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
    ALLOW("kill tkill tgkill pidfd_open pidfd_send_signal", "ending children; no other process is in sight"),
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
    ALLOW_IF("prctl", 0, PR_SET_DUMPABLE, "the supervisor hides its descriptors"),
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

const struct syscall_rule syscall_rules_of_start[] = {
    ALLOW("seccomp prctl capset", "Sluis drops what is left and loads the filter, which then refuses these"),
    ALLOW("openat2", "runc 1.3.3 closes its descriptors through this, with no fallback"),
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
