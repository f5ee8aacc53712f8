/* capture.c - run one of the site's commands, and pick a line of what it prints. */
#include "tools/doctor/capture.h"

#include "common/base/strlist.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct capture capture_run(char *const *argv, double seconds)
{
    return capture_command((struct process_spec){.argv = argv, .env = environ}, seconds);
}

struct capture capture_named(const char *const *argv, double seconds)
{
    char *path = process_find(argv[0], getenv("PATH"));
    if (!path)
        return (struct capture){CAPTURE_NOT_STARTED, must_format("%s is not on the PATH", argv[0])};
    struct strlist words = {0};
    strlist_add(&words, path);
    while (*++argv)
        strlist_add(&words, *argv);
    struct capture capture = capture_run(words.items, seconds);
    strlist_clear(&words);
    free(path);
    return capture;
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
