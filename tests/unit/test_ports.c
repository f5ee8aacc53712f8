/* test_ports.c - a step never gets a port on which NCCL will offer its RAS service. */
#include "common/net/ports.h"
#include "tests/unit/table.h"

#include <sodium.h>

/* Of all that many keys choose, for the program and for the agents. */
static void assert_unchosen(struct port_range range, const char *expected)
{
    struct strlist unchosen = {0};
    bool chosen[OPTION_MIN_PORTS] = {0};
    for (int i = 0; i < 1000; i++) {
        struct key key = {{(unsigned char)i, (unsigned char)(i >> 8)}};
        int ports[] = {ports_first_for_program(range, &key), ports_control(range, &key, i % 8)};
        for (size_t j = 0; j < COUNT_OF(ports); j++) {
            assert_in_range(ports[j], range.first, range.last);
            chosen[ports[j] - range.first] = true;
        }
    }
    for (int port = range.first; port <= range.last; port++)
        if (!chosen[port - range.first])
            strlist_addf(&unchosen, "%d", port);
    assert_row_list("the ports never chosen", &unchosen, expected);
}

static void the_ports_of_ras_are_left_out_of_both_parts(void **state)
{
    (void)state;
    assert_unchosen((struct port_range){28020, 28035}, "28028");
    assert_unchosen((struct port_range){28013, 28028}, "28028");
    ports_avoid_ras((char *[]){"NCCL_RAS_ADDR=[::1]:28029", NULL});
    assert_unchosen((struct port_range){28020, 28035}, "28028 28029");
    ports_avoid_ras((char *[]){"NCCL_RAS_ADDR=nonsense", NULL});
    assert_unchosen((struct port_range){28020, 28035}, "28028");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ports_of_ras_are_left_out_of_both_parts)};
    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
