/* capture.c - run one of the site's commands, and pick a line of what it prints. */
#include "tools/doctor/capture.h"

#include "common/strlist.h"
#include "common/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct capture capture_run(char *const *argv, double seconds)
{
    return capture_command((struct process_spec){.argv = argv, .env = environ}, "", seconds);
}

char *capture_line_with(const struct capture *capture, const char *part)
{
    const char *start = strstr(capture->output, part);
    if (!start)
        return NULL;
    while (start > capture->output && start[-1] != '\n')
        start--;
    return must_format("%.*s", (int)strcspn(start, "\n"), start);
}

char *capture_last_line(const struct capture *capture)
{
    struct strlist lines = {0};
    strlist_split(&lines, capture->output, "\n");
    char *line = must_strdup(lines.count ? lines.items[lines.count - 1] : "no output");
    strlist_clear(&lines);
    return line;
}
