/* Between a session's run and the saving of its workspace. */
#pragma once

#include "gateway/sessions/access.h"
#include "gateway/sessions/session_run.h"

/* Begins a later transaction of the run. It fails if another gateway has run code in the session, which can
 * happen once the session's lock has gone with a lost connection. */
struct session_access session_run_resume(const struct session_run *in_session, enum transaction_kind kind);

/* Whether the list has this very version of the file. */
bool session_has_version(const struct file_list *list, const struct stored_file *file);
/* Whether both lists have just the same versions. */
bool session_has_versions(const struct file_list *list, const struct file_list *other);

/* Saves the files that came back, all or none, and leaves the run with those that changed. A workspace that
 * is too large, or has no room, is no failure here: run->session.why_unsaved then says why. */
MUST_CHECK int session_run_save(struct session_run *in_session, struct problem *problem);
