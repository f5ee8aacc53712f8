/* plugstack.c - read plugstack.conf and its includes as Slurm does, and find the plugin's line.
 *
 * To Slurm, words are separated by spaces and tabs alone, '#' starts a comment anywhere, keywords
 * are in lower case, nothing is quoted, and an include is a glob relative to its file. */
#include "tools/doctor/plugstack.h"

#include "common/base/text.h"
#include "tools/doctor/command.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define CHECK "plugstack"
#define PLUGIN_NAME "spank_ddp"

enum { MOST_BYTES = 1 << 20, LONGEST_LINE = 4094, DEEPEST_INCLUDE = 16, MOST_BAD_LINES = 3 };

/* What editors and web pages leave behind, unseen, and Slurm takes for part of a word. */
static const struct stray {
    const char *bytes, *name, *cure;
} strays[] = {
    {"\r", "a carriage return (Windows line ends)", "save the file with Unix line ends"},
    {"\xef\xbb\xbf", "a byte order mark", "save the file as UTF-8 without one"},
    {"\xc2\xa0", "a no-break space", "type the line again, with plain spaces"},
};

struct reader {
    struct results *results;
    struct plugstack_entry entry;
    struct strlist open_files; /* the chain of includes, as real paths */
    bool incomplete;           /* some file could not be read, so the plugin may yet be listed */
};

struct line {
    const char *file;
    size_t number;
    char *text;
    enum result_status gravity; /* of a flaw in it */
};

/* What has been said about one file, so that a wholly wrong one gets few messages. */
struct complaints {
    bool strays[COUNT_OF(strays)][RESULT_PROBLEM + 1];
    size_t bad_lines;
};

static void read_file(struct reader *reader, const char *path);

static void blank_strays(struct reader *reader, const struct line *line, struct complaints *said)
{
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        for (char *at; (at = strstr(line->text, strays[i].bytes));) {
            memset(at, ' ', strlen(strays[i].bytes));
            if (said->strays[i][line->gravity] || said->strays[i][RESULT_PROBLEM])
                continue;
            said->strays[i][line->gravity] = true;
            results_add(reader->results, line->gravity, CHECK,
                        "%s:%zu has %s, which Slurm takes for part of a word", line->file,
                        line->number, strays[i].name);
            results_cure(reader->results, "%s", strays[i].cure);
        }
    }
}

static void read_included(struct reader *reader, const struct line *line, const char *word)
{
    char *pattern = doctor_path_beside(line->file, word);
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count; i++)
        read_file(reader, found.gl_pathv[i]);
    globfree(&found);
    free(pattern);
}

static bool names_file(const char *path, const char *part)
{
    const char *slash = strrchr(path, '/');
    return strstr(slash ? slash : path, part);
}

static void take_entry(struct reader *reader, const struct line *line, const struct strlist *words)
{
    struct plugstack_entry *entry = &reader->entry;
    struct results *results = reader->results;
    if (entry->where) {
        results_add(results, RESULT_WARNING, CHECK,
                    "%s:%zu lists the plugin again, after %s; Slurm ignores this line, with an "
                    "error at every srun",
                    line->file, line->number, entry->where);
        results_cure(results, "keep one line, with all the settings");
        return;
    }
    entry->where = must_format("%s:%zu", line->file, line->number);
    entry->path = must_strdup(words->items[1]);
    for (size_t i = 2; i < words->count; i++)
        strlist_add(&entry->arguments, words->items[i]);
    results_add(results, RESULT_OK, CHECK, "%s lists the plugin", entry->where);
    if (strcasecmp(words->items[0], "required") == 0) {
        results_add(results, RESULT_WARNING, CHECK,
                    "%s says required: after the next Slurm upgrade, no job would start until the "
                    "plugin is rebuilt",
                    entry->where);
        results_cure(results, "write optional instead of required");
    }
}

static void read_line(struct reader *reader, struct line *line, struct complaints *said)
{
    bool too_long = strlen(line->text) > LONGEST_LINE;
    line->text[strcspn(line->text, "#")] = '\0';
    bool matters = strstr(line->text, PLUGIN_NAME) || strcasestr(line->text, "include");
    line->gravity = matters ? RESULT_PROBLEM : RESULT_WARNING;
    blank_strays(reader, line, said);

    struct strlist words = {0};
    strlist_split(&words, line->text, " \t");
    const char *keyword = words.count >= 2 ? words.items[0] : "";
    bool valid = strcmp(keyword, "optional") == 0 || strcmp(keyword, "required") == 0 ||
                 strcmp(keyword, "include") == 0;
    if ((too_long || (words.count && !valid)) && (matters || ++said->bad_lines <= MOST_BAD_LINES)) {
        results_add(
            reader->results, line->gravity, CHECK, "%s:%zu %s: %.60s", line->file, line->number,
            too_long ? "is too long for Slurm" : "is not valid, so Slurm ignores it", line->text);
        results_cure(reader->results, "a line is 'optional PATH [SETTING...]' or 'include "
                                      "PATTERN', with the keyword in lower case");
    }
    if (strcasecmp(keyword, "include") == 0)
        read_included(reader, line, words.items[1]);
    else if (*keyword && names_file(words.items[1], PLUGIN_NAME))
        take_entry(reader, line, &words);
    strlist_clear(&words);
}

static void read_lines(struct reader *reader, const char *path, char *contents)
{
    struct complaints said = {0};
    struct line line = {.file = path};
    while ((line.text = strsep(&contents, "\n"))) {
        line.number++;
        read_line(reader, &line, &said);
    }
}

static void give_up_on(struct reader *reader, const char *path, const char *why, const char *cure)
{
    results_add(reader->results, RESULT_PROBLEM, CHECK, "%s: %s", path, why);
    results_cure(reader->results, "%s", cure);
    reader->incomplete = true;
}

static void read_file(struct reader *reader, const char *path)
{
    struct strlist *chain = &reader->open_files;
    struct text contents = {0};
    char *real = realpath(path, NULL);
    int error = doctor_read_file(path, MOST_BYTES, &contents);
    if (error == ENOENT) {
        /* To Slurm, that is an empty file. */
    } else if (error) {
        give_up_on(reader, path, strerror(error), "make it a plain file that every user can read");
    } else if (memchr(contents.data, '\0', contents.length)) {
        give_up_on(reader, path, "not plain text (UTF-16, perhaps), so Slurm cannot read it",
                   "save the file as UTF-8, without a byte order mark");
    } else if ((real && strlist_has(chain, real)) || chain->count >= DEEPEST_INCLUDE) {
        give_up_on(reader, path, "it includes itself",
                   "remove that include, or narrow its pattern");
    } else {
        strlist_add(chain, real ? real : path);
        read_lines(reader, path, contents.data);
        free(chain->items[--chain->count]);
        chain->items[chain->count] = NULL;
    }
    free(contents.data);
    free(real);
}

/* A drop-in that nothing includes is the likeliest reason. */
static void report_absence(const char *file, const char *installed, struct results *results)
{
    char *pattern = must_format("%s.d/*.conf", file);
    const char *drop_in = NULL;
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count && !drop_in; i++) {
        struct results unused = {0};
        struct reader reader = {.results = &unused};
        read_file(&reader, found.gl_pathv[i]);
        if (reader.entry.where)
            drop_in = found.gl_pathv[i];
        plugstack_entry_clear(&reader.entry);
        strlist_clear(&reader.open_files);
        results_clear(&unused);
    }
    if (drop_in) {
        results_add(results, RESULT_PROBLEM, CHECK,
                    "%s lists the plugin, but %s does not include it", drop_in, file);
        results_cure(results, "add this line to %s: include %s", file, pattern);
    } else {
        results_add(results, RESULT_PROBLEM, CHECK,
                    "the plugin is not listed in %s or its includes", file);
        results_cure(results, "add this line to it: optional %s", installed);
    }
    globfree(&found);
    free(pattern);
}

struct plugstack_entry plugstack_read(const char *file, const char *installed,
                                      struct results *results)
{
    struct reader reader = {.results = results};
    read_file(&reader, file);
    if (!reader.entry.where && !reader.incomplete)
        report_absence(file, installed, results);
    strlist_clear(&reader.open_files);
    return reader.entry;
}

void plugstack_entry_clear(struct plugstack_entry *entry)
{
    free(entry->where);
    free(entry->path);
    strlist_clear(&entry->arguments);
}
