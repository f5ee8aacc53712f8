/* test_runtimes.c - which container runtimes the starter follows, and which are only noticed. */
#include "common/launch/apptainer.h"
#include "common/launch/program.h"
#include "tests/unit/table.h"

static void the_program_of_apptainer_exec_is_found_unless_in_doubt(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"apptainer exec x.sif python a.py", "python"},
        {"/usr/bin/singularity -q --debug exec --nv -e x.sif python --nv", "python"},
        {"apptainer -c my.conf exec -c -B /data x.sif python", "python"},
        {"apptainer exec -eB /data -B/more --bind /a --bind=/b --env A=1 x.sif python", "python"},
        {"apptainer exec --nv=false --no-mount home docker://pytorch python", "python"},
        {"apptainer exec --no-mount=tmp,proc x.sif python", ""},
        {"apptainer exec --brand-new /data x.sif python", ""},
        {"singularity exec --oci x.sif python", ""},
        {"apptainer exec -Z x.sif python", ""},
        {"apptainer exec --help", ""},
        {"apptainer exec --bind", ""},
        {"apptainer exec x.sif", ""},
        {"apptainer run x.sif python", ""},
        {"env apptainer exec x.sif python", ""},
        {"python exec x.sif python", ""},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
        size_t at = apptainer_find_program(words.items);
        assert_row(rows[i][0], must_strdup(at ? words.items[at] : ""), rows[i][1]);
        strlist_clear(&words);
    }
}

static void a_runtime_is_noticed_where_it_starts_a_container(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"apptainer run --nv x.sif", "apptainer"},
        {"env A=1 singularity exec x.sif python a.py", "singularity"},
        {"shifter --image=pytorch python a.py", "shifter"},
        {"podman-hpc run --gpu pytorch python a.py", "podman-hpc"},
        {"bash -c cd~/data;~enroot~start~pytorch~python~a.py", "enroot"},
        {"ch-run ./image -- python a.py", "ch-run"},
        {"apptainer pull docker://pytorch", ""},
        {"bash -c module~load~apptainer;~python~a.py~run", ""},
        {"python a.py --runtime docker run", ""},
        {"echo docker run", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
        struct program program = program_read(words.items, NULL, 2);
        assert_row(rows[i][0], must_strdup(program.runtime ? program.runtime : ""), rows[i][1]);
        program_clear(&program);
        strlist_clear(&words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_program_of_apptainer_exec_is_found_unless_in_doubt),
        cmocka_unit_test(a_runtime_is_noticed_where_it_starts_a_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
