/* The template's root: a read-only tmpfs that shows only what the gateway listed. */
#pragma once

#include "common/scope.h"

enum root_entry_kind {
    ROOT_BIND, /* the host's file or folder, read-only */
    ROOT_COPY, /* a copy of a file */
    ROOT_LINK  /* a symbolic link to `source` */
};

struct root_entry {
    enum root_entry_kind kind;
    const char *source;
    const char *inside;
    int fd;
};

struct root {
    struct root_entry *entries;
    size_t count;
    const char *failed_path; /* what was being worked on when a step failed */
};

/* Opens the files to copy, while the launcher still has the gateway's rights. */
MUST_CHECK int root_open_copies(struct root *root);

/* Builds the root and makes it the only thing that is mounted. Needs a new mount namespace. */
MUST_CHECK int root_enter(struct root *root);
