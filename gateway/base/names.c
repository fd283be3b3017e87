#include "gateway/base/names.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

bool names_is_identifier(const char *name)
{
    size_t len = 0;
    while (isalnum((unsigned char)name[len]) || name[len] == '_')
        len++;
    return name[len] == '\0' && len > 0 && len <= NAME_MAX_LEN && !isdigit((unsigned char)name[0]);
}

static unsigned smaller(unsigned left, unsigned right)
{
    return left < right ? left : right;
}

static bool same_letter(char left, char right)
{
    return tolower((unsigned char)left) == tolower((unsigned char)right);
}

/* Insertions, deletions, changes and swaps of neighbours, over the first NAME_MAX_LEN bytes, ignoring case.
 */
static unsigned edit_distance(const char *from, const char *to)
{
    size_t rows = strnlen(from, NAME_MAX_LEN), columns = strnlen(to, NAME_MAX_LEN);
    unsigned cost[NAME_MAX_LEN + 1][NAME_MAX_LEN + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (unsigned)(i + j);
                continue;
            }
            cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + !same_letter(from[i - 1], to[j - 1]));
            if (i > 1 && j > 1 && same_letter(from[i - 1], to[j - 2]) && same_letter(from[i - 2], to[j - 1]))
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *names_nearest(const char *name, const char *const *names)
{
    const char *nearest = NULL;
    unsigned fewest = UINT_MAX;
    for (; *names; names++) {
        /* "timeout" means "timeout_ms", however short the other names are. */
        bool starts_it = strlen(name) >= 3 && strncasecmp(*names, name, strlen(name)) == 0;
        unsigned edits = edit_distance(name, *names);
        if (starts_it)
            edits = smaller(edits, 1);
        if (edits < fewest) {
            fewest = edits;
            nearest = *names;
        }
    }
    return nearest;
}

int names_join(struct buf *out, const char *const *names)
{
    for (size_t i = 0; names[i]; i++)
        buf_printf(out, "%s%s", i > 0 ? ", " : "", names[i]);
    return out->error;
}
