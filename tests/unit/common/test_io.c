#include "tests/unit/unit.h"

#include "common/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

TEST(a_file_is_made_once_and_read_within_a_limit)
{
    char folder[] = P_tmpdir "/sluis-io-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    assert_int_equal(io_make_folders("a/b", 0700), 0);
    assert_int_equal(io_make_folders("a/b", 0700), 0);
    assert_int_equal(io_create_file(AT_FDCWD, "a/b/c", 0600, "first", 5), 0);
    assert_int_equal(io_create_file(AT_FDCWD, "a/b/c", 0600, "other", 5), -EEXIST);

    AUTO_BUF struct buf roomy = buf_with_limit(5);
    AUTO_BUF struct buf tight = buf_with_limit(4);
    assert_int_equal(io_read_file(AT_FDCWD, "a/b/c", &roomy), 0);
    assert_string_equal(buf_text(&roomy), "first");
    assert_int_equal(io_read_file(AT_FDCWD, "a/b/c", &tight), -EMSGSIZE);
    assert_true(unlink("a/b/c") == 0 && rmdir("a/b") == 0 && rmdir("a") == 0 && rmdir(folder) == 0);
}

TEST(a_tail_is_the_end_without_its_white_space)
{
    char tail[8];
    AUTO_CLOSE int fd = memfd_create("log", 0);
    assert_int_equal(io_read_tail(fd, tail, sizeof tail), 0);
    assert_int_equal(io_write_all(fd, "one\n", 4), 0);
    assert_int_equal(io_read_tail(fd, tail, sizeof tail), 3);
    assert_string_equal(tail, "one");
    assert_int_equal(io_write_all(fd, "the end \n", 9), 0);
    assert_int_equal(io_read_tail(fd, tail, sizeof tail), 5);
    assert_string_equal(tail, "e end");
    assert_int_equal(io_read_tail(-1, tail, sizeof tail), 0);
    assert_string_equal(tail, "");
}

TEST(descriptors_arrive_with_a_whole_message_or_not_at_all)
{
    int sockets[2], pipe_ends[2], fds[IO_MAX_FDS];
    char message[4];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    assert_int_equal(pipe(pipe_ends), 0);
    assert_int_equal(io_send_with_fds(sockets[0], "too long", 8, &pipe_ends[1], 1), 0);
    assert_int_equal(io_send_with_fds(sockets[0], "fits", 4, &pipe_ends[1], 1), 0);
    close(pipe_ends[1]);

    assert_int_equal(io_receive_with_fds(sockets[1], message, sizeof message, fds), -EMSGSIZE);
    assert_int_equal(fds[0], -1);
    assert_int_equal(io_receive_with_fds(sockets[1], message, sizeof message, fds), 4);
    assert_int_equal(fcntl(fds[0], F_GETFD), FD_CLOEXEC);
    assert_int_equal(fds[1], -1);
    assert_int_equal(io_write_all(fds[0], "ab", 2), 0);
    close(fds[0]);

    /* The pipe ends only if the refused message's descriptor was closed too. */
    assert_int_equal(io_set_nonblocking(pipe_ends[0]), 0);
    AUTO_BUF struct buf sent = buf_with_limit(MEGABYTE);
    assert_int_equal(io_read_to_end(pipe_ends[0], &sent), 0);
    assert_string_equal(buf_text(&sent), "ab");
}

TEST(only_the_kept_descriptors_stay_open)
{
    pid_t child = fork();
    if (child == 0) {
        for (int fd = 20; fd < 26; fd++)
            dup2(STDERR_FILENO, fd);
        int still_open = io_close_others(21, (const int[]){24, -1, 22}, 3) < 0 ? 0x80 : 0;
        for (int fd = 20; fd < 26; fd++)
            still_open |= (fcntl(fd, F_GETFD) >= 0) << (fd - 20);
        _exit(still_open);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 1 << 0 | 1 << 2 | 1 << 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_made_once_and_read_within_a_limit),
        cmocka_unit_test(a_tail_is_the_end_without_its_white_space),
        cmocka_unit_test(descriptors_arrive_with_a_whole_message_or_not_at_all),
        cmocka_unit_test(only_the_kept_descriptors_stay_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
