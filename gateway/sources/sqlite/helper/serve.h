/* The helper's side of the conversation in protocol/message.h. */
#pragma once

/* Answers requests until the socket ends, which gives 0, or until it fails. */
int serve_requests(int socket_fd);
