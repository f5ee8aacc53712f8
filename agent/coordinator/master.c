/* master.c - choose MASTER_ADDR and MASTER_PORT, and prove that every node reaches them. */
#include "agent/coordinator/loss.h"
#include "agent/coordinator/master.h"
#include "common/net/ports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_ADDRESSES_TRIED 3

/* What the nodes said of one address and port. */
struct trial {
    struct strlist failed;
    int error;
    bool user_name_works, own_name_works, nccl_works;
};

/* A reset leaves no TIME_WAIT on the port, which the program's plain bind() would trip over. */
static void turn_callers_away(void *context)
{
    const struct master *master = context;
    for (int fd, turn = 0; turn < 64 && (fd = net_accept(master->listener)) >= 0; turn++)
        net_reset(fd);
}

void master_release(struct master *master)
{
    if (master->listener < 0)
        return;
    connections_unwatch(master->connections, master->listener);
    close(master->listener);
    master->listener = -1;
}

static int listen_on_free_port(struct master *master, int *port)
{
    const struct task *task = master->connections->node_table.task;
    return ports_listen_for_program(task->request.options.ports, &task->key,
                                    AGENT_FIRST_CLAIM_FD + master->claims_used++, port);
}

static bool take_free_port(struct master *master)
{
    const struct request *request = &master->connections->node_table.task->request;
    master->port_is_users = false;
    master->listener = listen_on_free_port(master, &master->port);
    if (master->listener >= 0) {
        connections_watch(master->connections, master->listener, turn_callers_away, master);
        return true;
    }
    master->port = -1;
    finding_blame(findings_raise(master->connections->node_table.findings, FINDING_NO_FREE_PORT,
                                 "%s has no free port in the range %d-%d",
                                 request->layout.node_name, request->options.ports.first,
                                 request->options.ports.last),
                  request->layout.node_name);
    return false;
}

static bool replace_users_port(struct master *master, enum port_trouble trouble)
{
    master_release(master);
    master->port_trouble = trouble;
    return take_free_port(master);
}

const char *master_users_setting(const struct master *master, const char *variable)
{
    const struct task *task = master->connections->node_table.task;
    return launch_mode_decide(&task->launch).groups & VARS_MASTER ? task_env(task, variable) : NULL;
}

static bool reserve_master_port(struct master *master)
{
    const char *wanted = master_users_setting(master, "MASTER_PORT");
    long port;
    if (!wanted)
        return take_free_port(master);
    if (!text_to_long(wanted, 1, 65535, &port))
        return replace_users_port(master, PORT_INVALID);
    /* A utility that runs beside the training, as nvidia-smi -l does, must leave it the port. */
    bool may_listen = master->connections->node_table.task->launch.command.purpose == PURPOSE_WORK;
    /* The job's previous step may have left it in TIME_WAIT, which no framework minds. */
    master->listener =
        ports_listen_and_claim((int)port, true, may_listen ? AGENT_FIRST_CLAIM_FD : -1);
    if (master->listener < 0)
        return replace_users_port(master, PORT_TAKEN);
    master->claims_used++;
    master->port = (int)port;
    master->port_is_users = true;
    connections_watch(master->connections, master->listener, turn_callers_away, master);
    return true;
}

bool master_reserve(struct master *master, struct connections *connections)
{
    const struct request *request = &connections->node_table.task->request;
    *master =
        (struct master){.connections = connections, .listener = -1, .port = -1, .jax_port = -1};
    master->interfaces = interfaces_read(request->options.text[OPTION_INTERFACE]);
    const struct strlist *addresses = &master->interfaces.addresses;
    master->address = must_strdup(addresses->count ? addresses->items[0] : "127.0.0.1");
    if (request->origin.batch)
        return true;
    if (!reserve_master_port(master))
        return false;
    int jax = listen_on_free_port(master, &master->jax_port);
    if (jax >= 0)
        close(jax);
    else
        master->jax_port = -1;
    return true;
}

static bool site_chose_interface(const struct master *master)
{
    const struct connections *connections = master->connections;
    return *connections->node_table.task->request.options.text[OPTION_INTERFACE] &&
           connections->node_table.count > 1;
}

/* The coordinator's addresses on the site's interfaces; or else those by which nodes came, the most
 * used first. */
static struct strlist addresses_in_use(const struct master *master)
{
    const struct connections *connections = master->connections;
    const struct strlist *own = &master->interfaces.addresses;
    struct strlist ranked = {0};
    if (site_chose_interface(master) && own->count > 0) {
        for (size_t i = 0; i < own->count && i < MAX_ADDRESSES_TRIED; i++)
            strlist_add(&ranked, own->items[i]);
        return ranked;
    }
    while (ranked.count < MAX_ADDRESSES_TRIED) {
        const char *best = NULL;
        size_t most = 0;
        struct strlist counted = {0};
        for (size_t n = 0; n < connections->node_table.count; n++) {
            const char *via = connections->node_table.nodes[n].via;
            if (!*via || strlist_has(&ranked, via) || strlist_has(&counted, via))
                continue;
            strlist_add(&counted, via);
            size_t votes = 0;
            for (size_t other = n; other < connections->node_table.count; other++)
                votes += strcmp(connections->node_table.nodes[other].via, via) == 0;
            if (votes > most) {
                most = votes;
                best = via;
            }
        }
        strlist_clear(&counted);
        if (!best)
            break;
        strlist_add(&ranked, best);
    }
    if (ranked.count == 0)
        strlist_add(&ranked, master->address);
    return ranked;
}

static bool try_address(struct master *master, const char *address, int port, const char *own_name,
                        struct trial *trial)
{
    struct node_table *node_table = &master->connections->node_table;
    struct interfaces all = interfaces_read("");
    const char *nccl = node_table->count > 1 ? interfaces_nccl_default(&all) : "";
    struct message order = {
        MESSAGE_MASTER_ORDER,
        .master_order = {address, port, own_name, master_users_setting(master, "MASTER_ADDR"),
                         strcmp(nccl, address) == 0 ? "" : nccl, master->interfaces.addresses}};
    struct message *answers = must_calloc(node_table->count, sizeof(*answers));
    for (size_t n = 0; n < node_table->count; n++)
        connections_ask(master->connections, n, &order, MESSAGE_MASTER_ANSWER, &answers[n]);
    const struct timeouts *timeouts = &node_table->task->timeouts;
    bool asked = connections_wait(master->connections, timeouts->link + timeouts->silence + 2,
                                  "connecting to the master port");

    strlist_clear(&trial->failed);
    *trial = (struct trial){.user_name_works = true, .own_name_works = true, .nccl_works = true};
    for (size_t n = 0; n < node_table->count; n++) {
        const struct master_answer *answer = &answers[n].master_answer;
        if (answer->error) {
            trial->error = answer->error;
            if (n != (size_t)node_table->task->request.layout.node || node_table->count == 1)
                strlist_add(&trial->failed, node_table->nodes[n].name);
        }
        memcpy(node_table->nodes[n].address, answer->address, NET_TEXT_SIZE);
        trial->own_name_works &= answer->own_name_works;
        trial->user_name_works &= answer->users_name_works;
        trial->nccl_works &= answer->nccl_works;
    }
    interfaces_clear(&all);
    free(answers);
    return asked;
}

static void settle_address(struct master *master, const char *address, const char *own_name,
                           const struct trial *trial)
{
    const struct task *task = master->connections->node_table.task;
    const char *users = master_users_setting(master, "MASTER_ADDR");
    bool by_site = site_chose_interface(master);
    char *chosen = must_strdup(users && trial->user_name_works ? users
                               : trial->own_name_works         ? own_name
                                                               : address);
    free(master->address);
    master->address = chosen;
    master->steer_nccl = (by_site || !trial->nccl_works) && !task_env(task, "NCCL_SOCKET_IFNAME");
    master->users_address_fails = users && !trial->user_name_works;
    snprintf(master->verified, sizeof(master->verified), "%s", address);
}

/* Has one node connect to the master port of another, where neither is rank 0's. */
static bool third_node_answers(struct master *master, int error)
{
    struct connections *connections = master->connections;
    const struct node_table *node_table = &connections->node_table;
    size_t own = (size_t)node_table->task->request.layout.node;
    if (node_table->count < 3)
        return false;
    struct message answer = {0},
                   order = {
                       MESSAGE_MASTER_ORDER,
                       .master_order = {node_table->nodes[(own + 2) % node_table->count].address,
                                        .port = master->port}};
    connections_ask(connections, (own + 1) % node_table->count, &order, MESSAGE_MASTER_ANSWER,
                    &answer);
    const struct timeouts *timeouts = &node_table->task->timeouts;
    return connections_wait(connections, timeouts->link + timeouts->silence + 2,
                            "connecting to another node") &&
           loss_is_answer(answer.master_answer.error, error);
}

bool master_verify(struct master *master)
{
    struct connections *connections = master->connections;
    struct strlist addresses = addresses_in_use(master);
    struct trial trial = {0};
    char *own_name = interfaces_host_name();
    bool reached = false;
    for (size_t i = 0; !reached && i < addresses.count;) {
        if (!try_address(master, addresses.items[i], master->port, own_name, &trial))
            break;
        if ((reached = trial.failed.count == 0)) {
            settle_address(master, addresses.items[i], own_name, &trial);
        } else if (master->port_is_users) {
            if (!replace_users_port(master, PORT_BLOCKED))
                break;
        } else if (++i == addresses.count) {
            size_t others = connections->node_table.count - trial.failed.count;
            loss_report_unreachable(&connections->node_table, &trial.failed, others - (others > 0),
                                    others <= 1 && third_node_answers(master, trial.error),
                                    master->port, trial.error);
        }
    }
    free(own_name);
    strlist_clear(&trial.failed);
    strlist_clear(&addresses);
    return reached;
}

bool master_port_is_blocked(struct master *master, int port)
{
    if (!*master->verified || port == master->port ||
        (master->listener = net_listen(port, true)) < 0)
        return false;
    struct trial trial = {0};
    connections_watch(master->connections, master->listener, turn_callers_away, master);
    bool blocked =
        try_address(master, master->verified, port, "", &trial) && trial.failed.count > 0;
    master_release(master);
    strlist_clear(&trial.failed);
    return blocked;
}

void master_clear(struct master *master)
{
    master_release(master);
    interfaces_clear(&master->interfaces);
    free(master->address);
}
