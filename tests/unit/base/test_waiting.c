/* The modules that wait: for a descriptor, and for a child. */
#include "tests/unit/unit.h"

#include "common/clock.h"
#include "gateway/base/child.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    PATIENCE_MS = 60000
};

TEST(a_wait_ends_by_event_deadline_or_cancellation)
{
    AUTO_CLOSE int ready = eventfd(1, 0);
    AUTO_CLOSE int idle = eventfd(0, 0);
    assert_int_equal(wait_for(ready, POLLIN, idle, clock_deadline_ns(PATIENCE_MS)), POLLIN);
    assert_int_equal(wait_for(idle, POLLIN, -1, clock_deadline_ns(1)), -ETIMEDOUT);
    assert_int_equal(wait_for(ready, POLLIN, -1, clock_now_ns()), -ETIMEDOUT);
    assert_int_equal(wait_for(ready, POLLIN, ready, clock_deadline_ns(PATIENCE_MS)), -ECANCELED);
}

TEST(either_cause_cancels)
{
    for (int cause = 0; cause < 2; cause++) {
        AUTO_CLOSE int first = eventfd(0, 0);
        AUTO_CLOSE int second = eventfd(0, 0);
        AUTO_CLOSE int either = wait_cancel_on(first, POLLIN, second);
        assert_false(wait_is_cancelled(either));
        assert_int_equal(eventfd_write(cause ? first : second, 1), 0);
        assert_true(wait_is_cancelled(either));
    }
}

TEST(a_peer_that_never_reads_cannot_hold_a_sender)
{
    static char plenty[16 * MEGABYTE];
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(wait_send_all(ends[0], plenty, 16, -1, clock_deadline_ns(PATIENCE_MS)), 0);
    assert_int_equal(wait_send_all(ends[0], plenty, sizeof plenty, -1, clock_deadline_ns(1)), -ETIMEDOUT);
}

static int shell(const char *command, unsigned timeout_ms, struct buf *out)
{
    return child_capture((const char *const[]){"/bin/sh", "-c", command, NULL}, timeout_ms, out);
}

TEST(a_child_inherits_no_variable_and_no_descriptor)
{
    setenv("SECRET", "leaked", 1);
    AUTO_CLOSE int inheritable = dup2(STDERR_FILENO, 40);
    AUTO_BUF struct buf out = buf_with_limit(64);
    int status =
        shell("echo \"[$SECRET]\"; for n in 1 40; do test -e /proc/$$/fd/$n && echo $n; done; exit 3",
              PATIENCE_MS, &out);
    assert_int_equal(WEXITSTATUS(status), 3);
    assert_string_equal(out.data, "[]\n1\n");
}

TEST(a_child_that_overruns_is_ended)
{
    AUTO_BUF struct buf out = buf_with_limit(64);
    assert_int_equal(shell("exec /bin/sleep 600", 1, &out), -ETIMEDOUT);
    assert_int_equal(shell("while echo more; do :; done", PATIENCE_MS, &out), -EMSGSIZE);
    assert_int_equal(child_capture((const char *const[]){"/no/such/program", NULL}, 1, &out), -ENOENT);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_ends_by_event_deadline_or_cancellation),
        cmocka_unit_test(either_cause_cancels),
        cmocka_unit_test(a_peer_that_never_reads_cannot_hold_a_sender),
        cmocka_unit_test(a_child_inherits_no_variable_and_no_descriptor),
        cmocka_unit_test(a_child_that_overruns_is_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
