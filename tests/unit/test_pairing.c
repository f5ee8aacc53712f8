/* test_pairing.c - which GPUs of two nodes exchange data, as a table. */
#include "checks/gpu/pairing.h"
#include "tests/unit/table.h"

enum { MOST_NODES = 8, MOST_GPUS = 8 };

/* A word is a node, and each letter a GPU's address. A node that ends in ! is whole, and those that
 * end in + share NVLink. Gives the partners that the first node's GPUs have on the second. */
static char *pair_up(const char *row)
{
    struct strlist words = words_of(row);
    struct survey_node nodes[MOST_NODES] = {0};
    char addresses[MOST_NODES][MOST_GPUS][2] = {0};
    const char *gpus[MOST_NODES][MOST_GPUS];
    bool whole[MOST_NODES] = {false};
    for (size_t n = 0; n < words.count; n++) {
        const char *word = words.items[n];
        nodes[n] =
            (struct survey_node){word, gpus[n], strcspn(word, "!+"), .fabric = strchr(word, '+')};
        whole[n] = strchr(word, '!') != NULL;
        for (size_t gpu = 0; gpu < nodes[n].gpu_count; gpu++) {
            addresses[n][gpu][0] = word[gpu];
            gpus[n][gpu] = addresses[n][gpu];
        }
    }
    int *rails = pairing_find_rails(nodes, whole, words.count);
    bool cross = pairing_must_cross(nodes, words.count);
    int *partners = pairing_match(&nodes[0], &nodes[1], cross);
    struct text result = {0};
    for (size_t gpu = 0; gpu < nodes[0].gpu_count; gpu++)
        text_printf(&result, "%s", partners[gpu] < 0 ? "-" : gpus[1][partners[gpu]]);
    text_printf(&result, "%s", cross ? " crossing" : "");
    free(partners);
    free(rails);
    strlist_clear(&words);
    return text_take(&result);
}

static void gpus_keep_to_their_rails(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"abcd! abcd!", "abcd"},    {"abcd! dcba!", "abcd"},
        {"abcd! wxyz!", "wxyz"},    {"abcd! bcde!", "bcde"},
        {"abcd! cd", "--cd"},       {"ab bc", "-b"},
        {"ab cd", "cd crossing"},   {"ab c", "c- crossing"},
        {"ab cd bc", "--"},         {"a d cd bc ab", "-"},
        {"ab bc d", "cb crossing"}, {"ab+ bc+", "cb"},
        {"ab+ bc", "-b"},           {"aa aa", "aa"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], pair_up(rows[i][0]), rows[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gpus_keep_to_their_rails)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
