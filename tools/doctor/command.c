/* command.c - what the subcommands of ddp-doctor share. */
#include "tools/doctor/command.h"

#include "common/base/process.h"
#include "common/base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

int doctor_refuse(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = must_vformat(format, args);
    va_end(args);
    fprintf(stderr, "ddp: error: %s\n", text_make_printable(message));
    free(message);
    return STATUS_REFUSED;
}

int doctor_refuse_option(int result, char **argv)
{
    const char *word = argv[optind - 1], *space = *argv[0] ? " " : "";
    if (result == ':')
        return doctor_refuse("%s needs a value", word);
    /* Within a word of short options, optind has not moved on yet. */
    if (optopt && !text_after(word, "--"))
        return doctor_refuse("unknown option -%c; see ddp-doctor%s%s --help", optopt, space,
                             argv[0]);
    return doctor_refuse("unknown option %s; see ddp-doctor%s%s --help", word, space, argv[0]);
}

void doctor_print_json(json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(document);
}

void doctor_print_table(const struct strlist *cells, size_t columns)
{
    int *widths = must_calloc(columns, sizeof(*widths));
    for (size_t i = 0; i < cells->count; i++)
        if ((int)strlen(cells->items[i]) > widths[i % columns])
            widths[i % columns] = (int)strlen(cells->items[i]);
    for (size_t i = 0; i < cells->count; i++) {
        if (i % columns == columns - 1)
            puts(cells->items[i]);
        else
            printf("%-*s  ", widths[i % columns], cells->items[i]);
    }
    free(widths);
}

void doctor_print_findings(const struct findings *findings, const struct strlist *notes)
{
    for (int errors = 1; errors >= 0; errors--) {
        for (size_t i = 0; i < findings->count; i++) {
            const struct finding *finding = findings->items[i];
            if ((finding->severity != SEVERITY_WARNING) != errors)
                continue;
            printf("%s: %s\n", errors ? "error" : "warning", finding->message);
            if (finding->cure)
                printf("  -> %s\n", finding->cure);
        }
    }
    for (size_t i = 0; i < notes->count; i++)
        printf("note: %s\n", text_make_printable(notes->items[i]));
}

int doctor_read_file(const char *path, size_t limit, struct text *out)
{
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : STDIN_FILENO;
    if (fd < 0)
        return errno;
    if (path)
        fcntl(fd, F_SETFL, 0);
    text_append(out, "", 0);
    int error = 0;
    if (!text_read_fd(fd, limit + 1, out))
        error = errno;
    else if (out->length > limit)
        error = EFBIG;
    if (path)
        close(fd);
    return error;
}

char *doctor_path_beside(const char *file, const char *name)
{
    const char *slash = *name == '/' ? NULL : strrchr(file, '/');
    return must_format("%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, name);
}

char *doctor_helpers_near(const char *file)
{
    char *folder = process_installed(file, "ddp-agent");
    *strrchr(folder, '/') = '\0';
    return folder;
}

char *doctor_installed_plugin(void)
{
    char *folder = doctor_helpers_near(NULL);
    char *path = must_format("%s/../../lib/slurm/spank_ddp.so", folder);
    char *real = realpath(path, NULL);
    free(path);
    free(folder);
    return real ? real : must_strdup(DDP_LIB_DIR "/slurm/spank_ddp.so");
}

void doctor_leave_job(void)
{
    struct strlist names = {0};
    for (char **entry = environ; *entry; entry++)
        if (text_after(*entry, "SLURM_") && !text_after(*entry, "SLURM_CONF") &&
            !text_after(*entry, "SLURM_JWT="))
            strlist_addf(&names, "%.*s", (int)strcspn(*entry, "="), *entry);
    strlist_add(&names, "CUDA_VISIBLE_DEVICES");
    for (size_t i = 0; i < names.count; i++)
        unsetenv(names.items[i]);
    strlist_clear(&names);
}

char *doctor_node_name(void)
{
    struct utsname host = {0};
    const char *given = getenv("SLURMD_NODENAME");
    uname(&host);
    host.nodename[strcspn(host.nodename, ".")] = '\0';
    return text_make_printable(must_strdup(given && *given ? given : host.nodename));
}
