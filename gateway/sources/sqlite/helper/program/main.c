/* sluis-sql: runs SQL on one SQLite database for the gateway, which starts it with no environment and no
 * secrets. The SQL is a caller's, and so is untrusted. */
#include "gateway/sources/sqlite/helper/confine.h"
#include "gateway/sources/sqlite/helper/serve.h"

#include <stdio.h>

int main(void)
{
    if (confine_to_lifeline(SQL_LIFELINE_FD) < 0) {
        fputs("sluis-sql is started by sluis, not by hand.\n", stderr);
        return EXIT_FAILURE;
    }
    /* No exit handlers: they would need system calls that the filter refuses. */
    _exit(serve_requests(SQL_SOCKET_FD) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
