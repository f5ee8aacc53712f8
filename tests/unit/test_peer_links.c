/* test_peer_links.c - which GPUs of a node stand out by their links, as a table. */
#include "checks/gpu/peer_links.h"
#include "tests/unit/table.h"

enum { MOST_GPUS = 8 };

struct example {
    const char *name;
    /* Word i has a letter for each pair of GPU i with a later one. Over NVLink, N is 100 GB/s, H 50
     * and S 10. Over PCIe, p is 10, h 2 and s 0.1. A dash is no peer access. */
    const char *pairs;
    const char *verdict; /* for each GPU: x if cut off, s if slow, and otherwise a dot */
    size_t installed;
    bool models_differ;
};

static const struct example EXAMPLES[] = {
    {"NVSwitch", "NNN NN N", .verdict = "...."},
    {"single and double NVLinks", "HHN NH N", .verdict = "...."},
    {"bridged pairs", "Npp pp N", .verdict = "...."},
    {"two sockets", "phh hh p", .verdict = "...."},
    {"one card alone on a socket", "pph ph h", .verdict = "...."},
    {"a slow GPU", "NSN SN S", .verdict = "..s."},
    {"a slow GPU of three", "SS N", .verdict = "s.."},
    {"two slow GPUs", "SSSS SSS NN N", .verdict = "ss..."},
    {"one slow NVLink", "NNN NS N", .verdict = ".s.s"},
    {"a slow bridge", "Npp pp S", .verdict = "..ss"},
    {"a card that is slow on all links", "Nps ps S", .verdict = "...s"},
    {"a slow card", "pps ps s", .verdict = "...s"},
    {"or a card across the sockets", "pps ps s", "....", .installed = 8},
    {"a card for the display", "NNS NS S", "....", .models_differ = true},

    {"one GPU without access", "N-N -N -", .verdict = "..x."},
    {"two of five", "NN-- N-- -- -", .verdict = "...xx"},
    {"none has access", "--- -- -", .verdict = "...."},
    {"access by pairs", "N-- -- N", .verdict = "...."},
    {"a pair and a half", "N- -", .verdict = "..."},
    {"access by socket", "pp- p- -", .verdict = "...."},
    {"three and one of two groups of four", "NN- N- -", "....", .installed = 8},
    {"a card of another model", "NN- N- -", "....", .models_differ = true},
};

static void judges_as_the_table_says(void **state)
{
    static const char letters[] = "NHSphs-";
    static const double rates[] = {100, 50, 10, 10, 2, 0.1, 0};
    const struct example *example = *state;
    struct strlist words = words_of(example->pairs);
    uint32_t access[MOST_GPUS] = {0}, nvlink[MOST_GPUS] = {0};
    double gbps[MOST_GPUS * MOST_GPUS] = {0};
    size_t count = words.count + 1;
    for (size_t a = 0; a < count; a++) {
        for (size_t b = 0; b < count; b++) {
            if (a == b)
                continue;
            const char *letter = a < b ? &words.items[a][b - a - 1] : &words.items[b][a - b - 1];
            access[a] |= (uint32_t)(*letter != '-') << b;
            nvlink[a] |= (uint32_t)(strchr("NHS", *letter) != NULL) << b;
            gbps[a * count + b] = rates[strchr(letters, *letter) - letters];
        }
    }
    struct peer_links links = {count, example->installed, example->models_differ, access, nvlink,
                               gbps};
    struct slow_peer slow[MOST_GPUS];
    bool any_slow = peer_links_find_slow(&links, slow);
    struct text verdict = {0};
    for (size_t gpu = 0; gpu < count; gpu++)
        text_printf(&verdict, "%s",
                    peer_links_cut_off(&links) >> gpu & 1 ? "x"
                    : slow[gpu].gbps > 0                  ? "s"
                                                          : ".");
    assert_row(example->pairs, text_take(&verdict), example->verdict);
    assert_int_equal(any_slow, strchr(example->verdict, 's') != NULL);
    assert_int_equal(peer_links_join_all(&links, access), !strchr(example->pairs, '-'));
    strlist_clear(&words);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(EXAMPLES)];
    for (size_t i = 0; i < COUNT_OF(EXAMPLES); i++)
        tests[i] = (struct CMUnitTest){EXAMPLES[i].name, judges_as_the_table_says,
                                       .initial_state = (void *)&EXAMPLES[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
