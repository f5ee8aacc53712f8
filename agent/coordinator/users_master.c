/* users_master.c - what becomes of the user's own MASTER_ADDR and MASTER_PORT.
 *
 * An address that does not lead to rank 0 is one of two things. It may be a wrong guess at rank 0,
 * such as the login node, with which the step would hang. Or another step runs the master there, as
 * with Ray's coordinator, and this step is to join it. */
#include "agent/coordinator/endpoint.h"
#include "agent/coordinator/users_master.h"

#include <stdlib.h>
#include <string.h>

static bool is_part_of_job(const struct request *request)
{
    char *const *env = request->env.items;
    return env_number(env, "SLURM_JOB_NUM_NODES", REQUEST_MAX_NODES, 0) >
               request->layout.node_count ||
           (env_get(env, "SLURM_HET_SIZE") && !request->layout.heterogeneous);
}

/* A lone task that the user has given a place in a larger world. */
static bool is_one_of_several_ranks(const struct task *task)
{
    const struct request *request = &task->request;
    return request->layout.world_size == 1 &&
           env_number(request->env.items, "WORLD_SIZE", REQUEST_MAX_RANKS, 0) > 1 &&
           (task_env(task, "RANK") || (request->origin.utility && task_env(task, "MASTER_ADDR")));
}

static bool leads_outside(const struct master *master, const char *address)
{
    const struct node_table *node_table = &master->connections->node_table;
    long port = -1;
    text_to_long(master_users_setting(master, "MASTER_PORT"), 1, 65535, &port);
    /* Within a job the master may still be starting, so there is no need to try its port. */
    if (is_part_of_job(&node_table->task->request))
        return endpoint_try(node_table, address, -1) == ENDPOINT_OUTSIDE;
    return endpoint_try(node_table, address, port) == ENDPOINT_ANSWERS;
}

static bool joins_wider_world(const struct master *master)
{
    const struct task *task = master->connections->node_table.task;
    const struct request *request = &task->request;
    const char *address = master_users_setting(master, "MASTER_ADDR");
    if (request->origin.by_ddp_run ||
        !(task->launch.mode == ENV_AUTO || task->launch.mode == ENV_NODE))
        return false;
    /* Whoever has not asked for us is never overruled. */
    if (request->origin.by_default && (master->users_address_fails || master->port_trouble))
        return true;
    if (is_one_of_several_ranks(task))
        return true;
    if (!address)
        return false;
    if (master->users_address_fails)
        return request->origin.utility || leads_outside(master, address);
    /* The master may run on this very node. A loopback address is that of a world of its own. */
    return request->origin.utility && master->port_trouble == PORT_TAKEN &&
           !net_is_loopback(address) && strcmp(address, "localhost") != 0;
}

static void warn_replaced(const struct master *master, const char *variable, const char *problem,
                          const char *replacement)
{
    const struct node_table *node_table = &master->connections->node_table;
    const char *value = task_env(node_table->task, variable);
    char *command = strlist_join(&node_table->task->request.argv, " ");
    struct finding *finding = findings_raise(
        node_table->findings, FINDING_MASTER_REPLACED, "%s=%.100s %s, so this step gets %s%s",
        variable, value, problem, replacement,
        strstr(command, value) ? "; but the command line still has the old value" : "");
    finding_complete_cure(finding, "%s", variable);
    free(command);
}

static void warn_of_port(const struct master *master)
{
    char *port = must_format("%d", master->port);
    char *taken = must_format("is not free on %s",
                              master->connections->node_table.task->request.layout.node_name);
    const char *const problems[] = {[PORT_INVALID] = "is not a port",
                                    [PORT_TAKEN] = taken,
                                    [PORT_BLOCKED] = "cannot be reached by every node"};
    warn_replaced(master, "MASTER_PORT", problems[master->port_trouble], port);
    free(taken);
    free(port);
}

bool users_master_settle(const struct master *master)
{
    const struct node_table *node_table = &master->connections->node_table;
    const struct request *request = &node_table->task->request;
    if (joins_wider_world(master)) {
        if (master->users_address_fails && request->layout.world_size > 1)
            findings_raise(node_table->findings, FINDING_MASTER_OUTSIDE,
                           "MASTER_ADDR=%.100s is outside this step, so its tasks are taken to "
                           "join a master there, and get no RANK or WORLD_SIZE",
                           task_env(node_table->task, "MASTER_ADDR"));
        return true;
    }
    /* The job's setting is meant for its main step. */
    if (request->origin.utility)
        return false;
    if (master->port_trouble && master->port > 0)
        warn_of_port(master);
    if (master->users_address_fails)
        warn_replaced(master, "MASTER_ADDR", "does not lead every node to rank 0", master->address);
    return false;
}
