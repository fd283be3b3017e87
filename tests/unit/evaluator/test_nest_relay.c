/* The test is the gateway, the template, and a supervisor that the code has taken over. */
#include "tests/unit/unit.h"

#include "common/frame.h"
#include "common/io.h"
#include "evaluator/container/nest.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct scene {
    struct nest nest;
    pthread_t relay;
    int gateway_fd, template_fd, evaluator_fd;
    pid_t evaluator;
    struct frame_reader from_relay;
};

static void *run_relay(void *argument)
{
    struct scene *scene = argument;
    intptr_t r = nest_relay(&scene->nest);
    shutdown(scene->nest.to_gateway_fd, SHUT_RDWR);
    return r < 0 ? scene : NULL;
}

static void fork_evaluator(struct scene *scene)
{
    struct evaluator_order order;
    int received[IO_MAX_FDS];
    assert_int_equal(io_receive_with_fds(scene->template_fd, &order, sizeof order, received), sizeof order);
    close_fd(&received[1]);
    if ((scene->evaluator = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_range(0, ~0U, 0);
        for (;;)
            pause();
    }
    scene->evaluator_fd = received[0];
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, scene->evaluator, 0);
    assert_int_equal(io_send_with_fds(scene->template_fd, &(int32_t){0}, sizeof(int32_t), &pidfd, 1), 0);
}

static void count_oom_kills(const struct scene *scene, char count)
{
    char text[] = "oom 0\noom_kill ?\n";
    *strchr(text, '?') = count;
    assert_int_equal(pwrite(scene->nest.oom_counter_fd, text, sizeof text, 0), sizeof text);
}

static void begin(struct scene *scene)
{
    int stream[2], control[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control), 0);
    *scene = (struct scene){.nest = {stream[1], stream[1], memfd_create("counter", 0), control[1]},
                            .gateway_fd = stream[0],
                            .template_fd = control[0],
                            .from_relay = frame_reader_new()};
    count_oom_kills(scene, '0');
    assert_int_equal(pthread_create(&scene->relay, NULL, run_relay, scene), 0);
    fork_evaluator(scene);
}

static void say(int fd, uint32_t type, const char *text)
{
    assert_int_equal(frame_send(fd, type, text, strlen(text)), 0);
}

static struct frame expect(struct scene *scene, uint32_t type)
{
    struct frame frame = {0};
    assert_int_equal(frame_receive(&scene->from_relay, scene->gateway_fd, &frame), 0);
    assert_int_equal(frame.type, type);
    return frame;
}

static void expect_killed(const struct scene *scene)
{
    int status = 0;
    assert_int_equal(waitpid(scene->evaluator, &status, WNOHANG), scene->evaluator);
    assert_int_equal(WTERMSIG(status), SIGKILL);
}

/* Gives whether the relay took the end for a fault. */
static bool expect_end(struct scene *scene)
{
    void *failure = NULL;
    assert_int_equal(frame_receive(&scene->from_relay, scene->gateway_fd, &(struct frame){0}), -EPIPE);
    assert_int_equal(pthread_join(scene->relay, &failure), 0);
    expect_killed(scene);
    frame_reader_free(&scene->from_relay);
    return failure != NULL;
}

TEST(nothing_crosses_a_renewal_in_either_direction)
{
    struct scene scene;
    char seen[64];
    begin(&scene);
    AUTO_CLOSE int old_fd = scene.evaluator_fd;
    say(old_fd, EVALUATOR_DONE, "");
    expect(&scene, EVALUATOR_DONE);
    /* Half a frame, which would swallow the next evaluator's first. */
    frame_write_header(seen, EVALUATOR_STDOUT, 20);
    assert_int_equal(io_write_all(old_fd, seen, FRAME_HEADER_BYTES), 0);

    struct scene before = scene;
    say(scene.gateway_fd, EVALUATOR_RENEW, "");
    say(scene.gateway_fd, EVALUATOR_BUNDLE_DATA, "secret");
    fork_evaluator(&scene);
    expect(&scene, EVALUATOR_RENEWED);
    expect_killed(&before);
    assert_true(read(old_fd, seen, sizeof seen) <= 0);
    assert_int_equal(read(scene.evaluator_fd, seen, sizeof seen), FRAME_HEADER_BYTES + strlen("secret"));
    say(scene.evaluator_fd, EVALUATOR_READY, "new");
    assert_memory_equal(expect(&scene, EVALUATOR_READY).data, "new", 3);
    shutdown(scene.gateway_fd, SHUT_WR);
    assert_false(expect_end(&scene));
}

TEST(an_evaluator_cannot_pass_for_the_next)
{
    struct scene scene;
    begin(&scene);
    say(scene.evaluator_fd, EVALUATOR_RENEWED, "");
    assert_true(expect_end(&scene));
}

TEST(an_evaluator_that_ends_early_takes_the_container_along)
{
    for (int kills = 0; kills <= 1; kills++) {
        struct scene scene;
        char start[FRAME_HEADER_BYTES];
        begin(&scene);
        say(scene.gateway_fd, EVALUATOR_START, "");
        assert_int_equal(read(scene.evaluator_fd, start, sizeof start), sizeof start);
        count_oom_kills(&scene, kills ? '1' : '0');
        close(scene.evaluator_fd);
        if (kills)
            assert_memory_equal(expect(&scene, EVALUATOR_EXITED).data, &(uint32_t){ENDED_BY_MEMORY},
                                sizeof(uint32_t));
        assert_false(expect_end(&scene));
    }
}

TEST(no_evaluator_follows_a_kill_for_memory)
{
    struct scene scene;
    begin(&scene);
    count_oom_kills(&scene, '1');
    say(scene.gateway_fd, EVALUATOR_RENEW, "");
    assert_false(expect_end(&scene));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_crosses_a_renewal_in_either_direction),
        cmocka_unit_test(an_evaluator_cannot_pass_for_the_next),
        cmocka_unit_test(an_evaluator_that_ends_early_takes_the_container_along),
        cmocka_unit_test(no_evaluator_follows_a_kill_for_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
