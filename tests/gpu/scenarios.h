/* scenarios.h - run each row of a table as a cmocka test. */
#pragma once

/* Defines main(). Each row has a `title`, and is the state that `run` gets. The program's argument
 * selects rows by a pattern on their titles. */
#define SCENARIOS_MAIN(rows, run, setup, teardown)                                                \
    int main(int argc, char **argv)                                                               \
    {                                                                                             \
        struct CMUnitTest tests[COUNT_OF(rows)];                                                  \
        for (size_t i = 0; i < COUNT_OF(rows); i++)                                               \
            tests[i] =                                                                            \
                (struct CMUnitTest){(rows)[i].title, (run), .initial_state = (void *)&(rows)[i]}; \
        if (argc > 1)                                                                             \
            cmocka_set_test_filter(argv[1]);                                                      \
        return cmocka_run_group_tests(tests, (setup), (teardown));                                \
    }
