/* sluis ready: a health check for images that have no HTTP client. */
#include "gateway/cli/cli.h"

#include "common/io.h"
#include "gateway/api/listener.h"
#include "gateway/base/log.h"

#include <string.h>

enum {
    TIMEOUT_S = 5
};

int command_ready(const struct cli_options *options)
{
    static const char request[] = "GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    static const char success[] = "HTTP/1.1 200 ";
    struct problem problem;
    AUTO_CLOSE int fd =
        listener_connect(options->listen ? options->listen : CLI_DEFAULT_ADDRESS, TIMEOUT_S, &problem);
    if (fd < 0) {
        log_problem(&problem);
        return problem.code == PROBLEM_INVALID_REQUEST ? EXIT_REFUSED : EXIT_FAILURE;
    }
    AUTO_BUF struct buf reply = buf_with_limit(MEGABYTE);
    int r = io_write_all(fd, request, strlen(request));
    if (r == 0)
        r = io_read_to_end(fd, &reply);
    if (r == 0 && strncmp(buf_text(&reply), success, strlen(success)) == 0)
        return EXIT_SUCCESS;
    log_line("the gateway is not ready: %.*s", (int)strcspn(r < 0 ? strerror(-r) : buf_text(&reply), "\r"),
             r < 0 ? strerror(-r) : buf_text(&reply));
    return EXIT_FAILURE;
}
