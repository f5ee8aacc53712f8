/* test_catalogue.c - the catalogue of findings against the manual, the tests and its audiences. */
#include "common/findings/catalogue.h"
#include "tests/unit/table.h"

#include <glob.h>
#include <stdio.h>

enum { MOST_BYTES = 1 << 20 };

static const char *const results[] = {
    [SEVERITY_WARNING] = "warning", [SEVERITY_FAULT] = "75", [SEVERITY_REFUSAL] = "78"};

static bool is_kind(const char *kind, const char *result)
{
    for (const struct catalogue_entry *entry = catalogue; entry < catalogue + FINDING_COUNT;
         entry++)
        if (strcmp(entry->kind, kind) == 0 && text_after(result, results[entry->severity]))
            return true;
    return false;
}

/* A table's second cell is the result of every kind that has a cell of its own in that row. */
static void read_row(const char *line, struct strlist *listed, struct strlist *wrong)
{
    struct strlist cells = {0};
    strlist_split(&cells, line, "|");
    const char *result = cells.count > 1 ? cells.items[1] + 1 : "";
    bool has_result = text_after(result, "warning") || text_after(result, "7");
    for (size_t i = 0; has_result && i < cells.count; i++) {
        char kind[64];
        int end = 0;
        if (sscanf(cells.items[i], " `%63[a-z_]` %n", kind, &end) != 1 || cells.items[i][end])
            continue;
        if (!is_kind(kind, result) || strlist_has(listed, kind))
            strlist_addf(wrong, "wrong:%s", kind);
        strlist_add(listed, kind);
    }
    strlist_clear(&cells);
}

static void the_manual_has_one_row_for_each_kind_with_its_result(void **state)
{
    (void)state;
    struct strlist lines = {0}, listed = {0}, wrong = {0};
    char *page = text_read_file(SOURCE_DIR "/docs/findings.md", MOST_BYTES);
    strlist_split(&lines, page, "\n");
    for (size_t i = 0; i < lines.count; i++)
        read_row(lines.items[i], &listed, &wrong);
    for (size_t i = 0; i < FINDING_COUNT; i++)
        if (!strlist_has(&listed, catalogue[i].kind))
            strlist_addf(&wrong, "missing:%s", catalogue[i].kind);
    assert_row_list("the manual", &wrong, "");
    strlist_clear(&lines);
    strlist_clear(&listed);
    free(page);
}

static void each_kind_is_named_by_a_test(void **state)
{
    (void)state;
    glob_t files;
    struct strlist words = {0}, untested = {0};
    assert_int_equal(glob(SOURCE_DIR "/tests/*/{*.bats,test_*.c}", GLOB_BRACE, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *text = text_read_file(files.gl_pathv[i], MOST_BYTES);
        strlist_split(&words, text, " \n\"'\\()[]{},.;:=@!|$^");
        free(text);
    }
    for (size_t i = 0; i < FINDING_COUNT; i++)
        if (!strlist_has(&words, catalogue[i].kind))
            strlist_add(&untested, catalogue[i].kind);
    assert_row_list("kinds that no test names", &untested, "");
    strlist_clear(&words);
    globfree(&files);
}

/* A cure serves as a format for one string at most. */
static int placeholders(const char *cure)
{
    const char *first = strchr(cure, '%');
    assert_true(!first || (first[1] == 's' && !strchr(first + 1, '%')));
    return first != NULL;
}

static void each_audience_gets_a_cure_that_it_can_follow(void **state)
{
    (void)state;
    for (const struct catalogue_entry *entry = catalogue; entry < catalogue + FINDING_COUNT;
         entry++) {
        const char *users = entry->cures[READER_SLURM_USER];
        for (enum audience reader = READER_DDP_RUN_USER; reader < READER_COUNT; reader++) {
            const char *cure = entry->cures[reader];
            assert_int_equal(!cure, !users);
            if (!cure || !users)
                continue;
            assert_int_equal(placeholders(cure), placeholders(users));
            if (strstr(cure, "--ddp-") ||
                (reader == READER_ADMINISTRATOR && strstr(cure, "your administrator")))
                fail_msg("%s: \"%s\" is for another audience than %d", entry->kind, cure, reader);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_has_one_row_for_each_kind_with_its_result),
        cmocka_unit_test(each_kind_is_named_by_a_test),
        cmocka_unit_test(each_audience_gets_a_cure_that_it_can_follow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
