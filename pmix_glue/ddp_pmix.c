/* ddp_pmix.c - the PMIx client, as a child of a node's agent.
 *
 * PMIx starts threads and can block, so it gets a process of its own, and only one on each node.
 * It takes commands on stdin, one to a line:
 *
 *     put NAME TEXT           publish, with no fence
 *     get NAME RANK           fetch; prints "TEXT" whenever the answer comes
 *     get-from NAME HOST      the same, from the lowest rank on that host
 *     cancel                  repeat none of the fetches so far
 *     abort STATUS            have Slurm end the step with that status
 *
 * At the end of its input it finalizes and exits. Nothing that happens here may harm the step: see
 * holder.c and presence.c.
 */
#include "common/base/clock.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "pmix_glue/bridge.h"
#include "pmix_glue/holder.h"
#include "pmix_glue/presence.h"

#include <pmix.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_FETCHES 64
#define RETRY_SECONDS 1
#define FINALIZE_SECONDS 2

enum fetch_state { FETCH_AWAITS_NODE, FETCH_DUE, FETCH_PENDING, FETCH_DONE };

/* PMIx keeps pointers to these until it answers. */
static struct fetch {
    pmix_proc_t owner;
    pmix_key_t name;
    char node[256]; /* the owner's */
    _Atomic enum fetch_state state;
    double not_before;
} fetches[MAX_FETCHES];
static size_t fetch_count, first_wanted;

static pmix_proc_t self;
static int node_came; /* an eventfd */

/* Runs on PMIx's thread. */
static void on_value(pmix_status_t status, pmix_value_t *value, void *context)
{
    struct fetch *fetch = context;
    bool found =
        status == PMIX_SUCCESS && value && value->type == PMIX_STRING && value->data.string;
    if (found)
        dprintf(STDOUT_FILENO, "%.*s\n", BRIDGE_MAX_LINE - 1, value->data.string);
    fetch->state = found ? FETCH_DONE : FETCH_DUE;
}

/* Slurm gives up on a rank that is late, so a failed fetch is made again. */
static void start_due_fetches(void)
{
    for (struct fetch *fetch = fetches + first_wanted; fetch < fetches + fetch_count; fetch++) {
        if (fetch->state != FETCH_DUE || clock_now() < fetch->not_before)
            continue;
        fetch->state = FETCH_PENDING;
        fetch->not_before = clock_now() + RETRY_SECONDS;
        if (PMIx_Get_nb(&fetch->owner, fetch->name, NULL, 0, on_value, fetch) != PMIX_SUCCESS)
            fetch->state = FETCH_DUE;
    }
}

static void *await_node(void *data)
{
    struct fetch *fetch = data;
    presence_await(fetch->node);
    fetch->state = FETCH_DUE;
    eventfd_write(node_came, 1);
    return NULL;
}

static bool is_known_present(const struct fetch *fetch)
{
    for (const struct fetch *earlier = fetches; earlier < fetch; earlier++)
        if (earlier->owner.rank == fetch->owner.rank && earlier->state != FETCH_AWAITS_NODE)
            return true;
    return fetch->owner.rank == self.rank;
}

static bool name_node(struct fetch *fetch)
{
    pmix_value_t *value = NULL;
    if (PMIx_Get(&fetch->owner, PMIX_HOSTNAME, NULL, 0, &value) != PMIX_SUCCESS)
        return false;
    if (value->type == PMIX_STRING)
        snprintf(fetch->node, sizeof(fetch->node), "%s", value->data.string);
    PMIX_VALUE_RELEASE(value);
    return *fetch->node;
}

static void add_fetch(const char *name, long rank)
{
    if (fetch_count == MAX_FETCHES || rank < 0)
        return;
    struct fetch *fetch = &fetches[fetch_count++];
    fetch->owner = self;
    fetch->owner.rank = (pmix_rank_t)rank;
    snprintf(fetch->name, sizeof(fetch->name), "%s", name);
    pthread_t thread;
    if (is_known_present(fetch) || !name_node(fetch) ||
        pthread_create(&thread, NULL, await_node, fetch) != 0)
        fetch->state = FETCH_DUE;
}

static long lowest_rank_on(const char *host)
{
    pmix_proc_t *procs = NULL;
    size_t count = 0;
    long lowest = -1;
    if (PMIx_Resolve_peers(host, self.nspace, &procs, &count) != PMIX_SUCCESS)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (lowest < 0 || procs[i].rank < lowest)
            lowest = procs[i].rank;
    free(procs);
    return lowest;
}

static void put(const char *name, char *text)
{
    pmix_key_t key = "";
    pmix_value_t value = {.type = PMIX_STRING, .data.string = text};
    snprintf(key, sizeof(key), "%s", name);
    if (PMIx_Put(PMIX_GLOBAL, key, &value) == PMIX_SUCCESS)
        PMIx_Commit();
}

/* A late put would answer nodes that have met by other means, and whose step may be over. */
static bool helper_still_waits(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLRDHUP}, 1, 0) <= 0;
}

static void obey(const char *line)
{
    struct strlist words = {0};
    long number;
    strlist_split(&words, line, " ");
    char **word = words.items;
    if (words.count == 3 && strcmp(word[0], "put") == 0 && helper_still_waits())
        put(word[1], word[2]);
    else if (words.count == 3 && strcmp(word[0], "get-from") == 0)
        add_fetch(word[1], lowest_rank_on(word[2]));
    else if (words.count == 3 && strcmp(word[0], "get") == 0 &&
             text_to_long(word[2], 0, 1L << 30, &number))
        add_fetch(word[1], number);
    else if (strcmp(line, "cancel") == 0)
        first_wanted = fetch_count;
    else if (words.count == 2 && strcmp(word[0], "abort") == 0 &&
             text_to_long(word[1], 1, 255, &number))
        PMIx_Abort((int)number, "ddp", NULL, 0);
    strlist_clear(&words);
}

static void end_soon(int number)
{
    (void)number;
    alarm(FINALIZE_SECONDS);
}

/* Whatever ends the agent also ends our input, so there is time to finalize. */
static void outlive_the_helper(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, end_soon);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

int main(void)
{
    outlive_the_helper();
    node_came = eventfd(0, EFD_NONBLOCK);
    holder_take_next_connection(BRIDGE_HOLDER_FD);
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
        return EXIT_FAILURE;

    static struct bridge_lines input;
    struct pollfd events[] = {{STDIN_FILENO, POLLIN, 0}, {node_came, POLLIN, 0}};
    for (bool open = true; open;) {
        start_due_fetches();
        poll(events, COUNT_OF(events), 250);
        eventfd_read(node_came, &(eventfd_t){0});
        open = bridge_lines_fill(&input, STDIN_FILENO);
        for (const char *line; (line = bridge_lines_next(&input));)
            obey(line);
    }
    PMIx_Finalize(NULL, 0);
    holder_release();
    _exit(EXIT_SUCCESS);
}
