/* ddp_slurm.c - put one question of controller.h to slurmctld, and print the answer as JSON.
 *
 * It is a program because libslurm's calls can block, and end their process on some errors. It
 * frees nothing, as the answer borrows from Slurm's messages. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/slurm/records.h"

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* How a job and a step are named in a call has changed between releases. */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
static slurm_step_id_t step_named(uint32_t job, uint32_t step)
{
    slurm_step_id_t id = SLURM_STEP_ID_INITIALIZER;
    id.job_id = job;
    id.step_id = step;
    return id;
}
#define JOB(job) step_named(job, NO_VAL)
#define STEP(job, step)       \
    (slurm_step_id_t[])       \
    {                         \
        step_named(job, step) \
    }
#define JOB_ID step_id.job_id
#else
#define JOB(job) (job)
#define STEP(job, step) (job), (step)
#define JOB_ID job_id
#endif

#define OUR_REASON "ddp-doctor: "
#define TURN_NAME "spank-ddp-drain"
#define TURN_SECONDS 90

static struct records answer;

static _Noreturn void finish(void)
{
    json_dumpf(wire_encode(&records_type, &answer), stdout, JSON_COMPACT);
    exit(EXIT_SUCCESS);
}

static void require(int result)
{
    if (result == SLURM_SUCCESS)
        return;
    int error = result == SLURM_ERROR ? errno : result;
    answer.error = slurm_strerror(error);
    answer.away = (error >= SLURMCTLD_COMMUNICATIONS_CONNECTION_ERROR &&
                   error < ESLURM_INVALID_PARTITION_NAME) ||
                  error == SLURM_PROTOCOL_SOCKET_IMPL_TIMEOUT ||
                  error == SLURM_PROTOCOL_SOCKET_ZERO_BYTES_SENT || error == ESLURM_IN_STANDBY_MODE;
    finish();
}

/* From one entry for each sort of node, such as "gpu:a100:4(IDX:0-3),nic:1(IDX:0)". */
static long fewest_gpus(const slurm_job_info_t *job)
{
    long fewest = 0;
    for (uint32_t i = 0; i < job->gres_detail_cnt; i++) {
        const char *gpu = job->gres_detail_str[i] ? strstr(job->gres_detail_str[i], "gpu:") : NULL;
        const char *colon = gpu ? memrchr(gpu, ':', strcspn(gpu, "(,")) : NULL;
        long gpus = colon ? strtol(colon + 1, NULL, 10) : 0;
        if (i == 0 || gpus < fewest)
            fewest = gpus;
    }
    return fewest;
}

static char *name_of(const slurm_job_info_t *job)
{
    if (job->het_job_id)
        return must_format("%u+%u", job->het_job_id, job->het_job_offset);
    if (job->array_task_str)
        return must_format("%u_[%s]", job->array_job_id, job->array_task_str);
    if (job->array_task_id != NO_VAL)
        return must_format("%u_%u", job->array_job_id, job->array_task_id);
    return must_format("%u", job->JOB_ID);
}

static const char *state_of(const slurm_job_info_t *job)
{
    static const char *const names[] = {
        [JOB_PENDING] = "PENDING",    [JOB_RUNNING] = "RUNNING",     [JOB_SUSPENDED] = "SUSPENDED",
        [JOB_COMPLETE] = "COMPLETED", [JOB_CANCELLED] = "CANCELLED", [JOB_FAILED] = "FAILED",
        [JOB_TIMEOUT] = "TIMEOUT",    [JOB_NODE_FAIL] = "NODE_FAIL", [JOB_PREEMPTED] = "PREEMPTED",
    };
    uint32_t base = job->job_state & JOB_STATE_BASE;
    if (job->job_state & (JOB_COMPLETING | JOB_REQUEUE))
        return "COMPLETING";
    if (job->job_state & JOB_CONFIGURING)
        return "CONFIGURING";
    if (job->job_state & JOB_STOPPED)
        return "STOPPED";
    return base < COUNT_OF(names) ? names[base] : "ENDED";
}

static job_info_msg_t *load_jobs(uint32_t number)
{
    job_info_msg_t *jobs = NULL;
    require(slurm_load_job(&jobs, JOB(number), SHOW_ALL | SHOW_DETAIL));
    return jobs;
}

static void list_jobs(uint32_t number)
{
    const job_info_msg_t *jobs = load_jobs(number);
    answer.jobs = must_calloc(jobs->record_count, sizeof(*answer.jobs));
    for (uint32_t i = 0; i < jobs->record_count; i++) {
        const slurm_job_info_t *job = &jobs->job_array[i];
        answer.jobs[answer.job_count++] = (struct job_record){
            .id = job->JOB_ID,
            .name = name_of(job),
            .state = state_of(job),
            .runs = strcmp(state_of(job), "RUNNING") == 0 && job->preempt_time == 0,
            .node_failed = (job->job_state & JOB_STATE_BASE) == JOB_NODE_FAIL,
            .batch = job->batch_flag,
            .may_requeue = job->requeue,
            .restarts = job->restart_cnt,
            .user = job->user_id,
            .het_leader = job->het_job_id,
            .het_group = job->het_job_id ? job->het_job_offset : 0,
            .nodes = job->nodes,
            .required = job->req_nodes,
            .excluded = job->exc_nodes,
            .batch_host = job->batch_host,
            .folder = job->work_dir,
            .gpus = fewest_gpus(job),
        };
    }
}

static const char *step_id_text(uint32_t id)
{
    switch (id) {
    case SLURM_BATCH_SCRIPT:
        return "batch";
    case SLURM_INTERACTIVE_STEP:
        return "interactive";
    case SLURM_EXTERN_CONT:
        return "extern";
    default:
        return must_format("%u", id);
    }
}

static void list_steps(uint32_t job)
{
    job_step_info_response_msg_t *steps = NULL;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    require(slurm_get_job_steps(STEP(job, NO_VAL), &steps, SHOW_ALL));
#else
    require(slurm_get_job_steps(0, job, NO_VAL, &steps, SHOW_ALL));
#endif
    answer.steps = must_calloc(steps->job_step_count, sizeof(*answer.steps));
    for (uint32_t i = 0; i < steps->job_step_count; i++) {
        const job_step_info_t *step = &steps->job_steps[i];
        /* An array's number also brings up the steps of its other tasks. */
        if (step->step_id.job_id == job && step->step_id.step_id != SLURM_PENDING_STEP)
            answer.steps[answer.step_count++] = (struct step_record){
                step_id_text(step->step_id.step_id), step->name, step->nodes, step->num_tasks};
    }
}

/* PrivateData=nodes hides their records. Most sites have names that resolve, and one port. */
static _Noreturn void guess_nodes(const struct strlist *names)
{
    slurm_conf_t *conf;
    require(slurm_load_ctl_conf(0, &conf));
    answer.nodes = must_calloc(names->count, sizeof(*answer.nodes));
    for (char **name = names->items; *name; name++)
        answer.nodes[answer.node_count++] =
            (struct node_record){*name, *name, *name, (int)conf->slurmd_port, .responds = true};
    finish();
}

/* From such as "gpu:a100:4(S:0,2),gpu:t4:2,nic:1". */
static long count_gpus(const char *gres)
{
    struct strlist entries = {0};
    long count = 0, more;
    strlist_split(&entries, gres, ",(");
    for (size_t i = 0; i < entries.count; i++)
        if (text_after(entries.items[i], "gpu:") &&
            text_to_long(strrchr(entries.items[i], ':') + 1, 0, INT_MAX, &more))
            count += more;
    return count;
}

static bool is_out(const node_info_t *node)
{
    return (node->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL)) ||
           (node->node_state & NODE_STATE_BASE) == NODE_STATE_DOWN;
}

static void list_nodes(const char *list)
{
    struct strlist wanted = {0};
    node_info_msg_t *nodes = NULL;
    hostlist_expand(list, &wanted);
    int result = wanted.count == 1 ? slurm_load_node_single(&nodes, wanted.items[0], SHOW_ALL)
                                   : slurm_load_node(0, &nodes, SHOW_ALL);
    if (result != SLURM_SUCCESS && errno == ESLURM_ACCESS_DENIED)
        guess_nodes(&wanted);
    require(result);
    answer.nodes = must_calloc(nodes->record_count, sizeof(*answer.nodes));
    for (uint32_t i = 0; i < nodes->record_count; i++) {
        const node_info_t *node = &nodes->node_array[i];
        if (node->name && strlist_has(&wanted, node->name))
            answer.nodes[answer.node_count++] =
                (struct node_record){node->name,
                                     node->node_hostname,
                                     node->node_addr,
                                     node->port,
                                     .responds = !(node->node_state & NODE_STATE_NO_RESPOND),
                                     .is_out = is_out(node),
                                     .gpus = count_gpus(node->gres)};
    }
}

static void read_config(void)
{
    slurm_conf_t *conf;
    require(slurm_load_ctl_conf(0, &conf));
    answer.gres_types = conf->gres_plugins;
}

static void signal_step(uint32_t job, const char *step, const char *signal)
{
    uint32_t id = (uint32_t)strtoul(step, NULL, 10);
    uint16_t number = (uint16_t)strtoul(signal, NULL, 10);
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
    require(slurm_kill_job_step(STEP(job, id), number, 0));
#else
    require(slurm_kill_job_step(STEP(job, id), number));
#endif
}

/* A running job's count is what it got. Slurm 23.02 and later also show the least it asked for. */
static uint32_t least_nodes(const slurm_job_info_t *job)
{
    const char *asked = job->tres_req_str ? strstr(job->tres_req_str, ",node=") : NULL;
    return asked ? (uint32_t)strtoul(asked + strlen(",node="), NULL, 10) : job->num_nodes;
}

/* Only Slurm knows what features, GRES and reservations mean. Nothing is submitted. */
static bool would_start(const slurm_job_info_t *job, char *excluded)
{
    job_desc_msg_t wish;
    slurm_init_job_desc_msg(&wish);
    wish.user_id = getuid();
    wish.group_id = getgid();
    wish.work_dir = job->work_dir;
    wish.partition = job->partition;
    wish.account = job->account;
    wish.qos = job->qos;
    wish.reservation = job->resv_name;
    wish.time_limit = job->time_limit;
    wish.features = job->features;
    wish.req_nodes = job->req_nodes;
    wish.exc_nodes = excluded;
    wish.min_nodes = least_nodes(job);
    wish.max_nodes = job->num_nodes;
    if (job->ntasks_per_node && job->ntasks_per_node < NO_VAL16)
        wish.ntasks_per_node = job->ntasks_per_node;
    else if (job->num_tasks)
        wish.num_tasks = job->num_tasks;
    wish.cpus_per_task = job->cpus_per_task;
    wish.pn_min_cpus = job->pn_min_cpus;
    wish.pn_min_memory = job->pn_min_memory;
    wish.pn_min_tmp_disk = job->pn_min_tmp_disk;
    wish.tres_per_node = job->tres_per_node;
    wish.tres_per_job = job->tres_per_job;
    wish.tres_per_task = job->tres_per_task;
    will_run_response_msg_t *response = NULL;
    return slurm_job_will_run2(&wish, &response) == SLURM_SUCCESS;
}

/* True also if that cannot be learnt. */
static bool partition_has_enough(const slurm_job_info_t *job, const char *list)
{
    struct strlist nodes = {0}, excluded = {0};
    partition_info_msg_t *partitions = NULL;
    if (slurm_load_partitions(0, &partitions, SHOW_ALL) != SLURM_SUCCESS)
        return true;
    for (uint32_t i = 0; i < partitions->record_count; i++) {
        const partition_info_t *partition = &partitions->partition_array[i];
        if (partition->nodes && strcmp(partition->name, job->partition) == 0)
            hostlist_expand(partition->nodes, &nodes);
    }
    hostlist_expand(list, &excluded);
    size_t left = 0;
    for (size_t i = 0; i < nodes.count; i++)
        left += !strlist_has(&excluded, nodes.items[i]);
    return nodes.count == 0 || left >= least_nodes(job);
}

static const slurm_job_info_t *load_one_job(uint32_t number)
{
    const job_info_msg_t *jobs = load_jobs(number);
    for (uint32_t i = 0; i < jobs->record_count; i++)
        if (jobs->job_array[i].JOB_ID == number)
            return &jobs->job_array[i];
    require(ESLURM_INVALID_JOB_ID);
    return NULL;
}

/* A site may turn the question down for reasons of its own, such as a limit on submitted jobs. So a
 * refusal counts only if the job's present exclusions pass; otherwise the nodes are counted. */
static void test_start(uint32_t number, char *excluded)
{
    const slurm_job_info_t *job = load_one_job(number);
    if (would_start(job, excluded))
        return;
    if (would_start(job, job->exc_nodes) || !partition_has_enough(job, excluded))
        answer.objection = must_format("it could not start again: without %s, partition %s has too "
                                       "few nodes with what it asks for",
                                       excluded, job->partition);
}

/* Slurm changes the exclusions only of a job that is pending again. */
static void requeue(uint32_t number, char *excluded)
{
    /* The last task of an array has the array's own number, which would stand for all of them. */
    char *name = name_of(load_one_job(number));
    job_array_resp_msg_t *refusals = NULL;
    require(slurm_requeue2(name, 0, &refusals));
    require(refusals && refusals->job_array_count ? (int)refusals->error_code[0] : SLURM_SUCCESS);

    job_desc_msg_t change;
    slurm_init_job_desc_msg(&change);
    change.job_id_str = name;
    change.exc_nodes = excluded;
    require(slurm_update_job2(&change, &refusals));
}

/* When a driver goes bad everywhere, all nodes count and drain at the same moment. The one name
 * that Slurm hands out only once, and takes back by itself, is a reservation's. It must hold a
 * node, so it holds the one that is about to be drained. */
static bool take_turn(char *node)
{
    resv_desc_msg_t turn;
    slurm_init_resv_desc_msg(&turn);
    turn.name = TURN_NAME;
    turn.users = "root";
    turn.node_list = node;
    turn.flags = RESERVE_FLAG_OVERLAP | RESERVE_FLAG_IGN_JOBS;
    turn.duration = 1; /* minutes */
    for (double deadline = clock_now() + TURN_SECONDS; clock_now() < deadline;) {
        turn.start_time = time(NULL);
        if (slurm_create_reservation(&turn))
            return true;
        if (errno != ESLURM_RESERVATION_NAME_DUP)
            require(SLURM_ERROR);
        usleep(200000 + (useconds_t)getpid() % 800 * 1000);
    }
    return false;
}

/* NULL if nothing speaks against draining it. */
static const char *find_objection(const char *name, long limit)
{
    node_info_msg_t *nodes = NULL;
    long drained = 0;
    require(slurm_load_node(0, &nodes, SHOW_ALL));
    for (const node_info_t *node = nodes->node_array;
         node < nodes->node_array + nodes->record_count; node++) {
        /* A node that was resumed may still show its old reason. */
        if (node->name && strcmp(node->name, name) == 0 && is_out(node))
            return must_format("it has a reason already: %s", node->reason ? node->reason : "");
        drained += is_out(node) && node->reason && text_after(node->reason, OUR_REASON);
    }
    if (limit == 0)
        limit = (nodes->record_count + 9) / 10;
    return drained < limit ? NULL : must_format("drain= allows %ld at a time", limit);
}

static void drain(char *name, long limit, const char *reason)
{
    answer.objection = find_objection(name, limit);
    if (answer.objection)
        return;
    if (!take_turn(name)) {
        answer.objection = "another node holds the reservation " TURN_NAME;
        return;
    }
    update_node_msg_t change;
    slurm_init_update_node_msg(&change);
    change.node_names = name;
    change.node_state = NODE_STATE_DRAIN;
    change.reason = must_format(OUR_REASON "%s", reason);
    answer.objection = find_objection(name, limit);
    if (!answer.objection && slurm_update_node(&change) != SLURM_SUCCESS)
        answer.objection = slurm_strerror(errno);
    slurm_delete_reservation(&(reservation_name_msg_t){TURN_NAME});
}

int main(int argc, char **argv)
{
    const char *question = argc > 1 ? argv[1] : "";
    uint32_t job = argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
    if (argc > 1)
        slurm_init(NULL);

    if (job && strcmp(question, "job") == 0) {
        list_jobs(job);
    } else if (job && strcmp(question, "steps") == 0) {
        list_steps(job);
    } else if (argc == 3 && strcmp(question, "nodes") == 0) {
        list_nodes(argv[2]);
    } else if (strcmp(question, "config") == 0) {
        read_config();
    } else if (job && argc == 5 && strcmp(question, "signal") == 0) {
        signal_step(job, argv[3], argv[4]);
    } else if (job && strcmp(question, "cancel") == 0) {
        require(slurm_kill_job(JOB(job), SIGKILL, 0));
    } else if (job && argc == 4 && strcmp(question, "could-start") == 0) {
        test_start(job, argv[3]);
    } else if (job && argc == 4 && strcmp(question, "requeue") == 0) {
        requeue(job, argv[3]);
    } else if (argc == 5 && strcmp(question, "drain") == 0) {
        drain(argv[2], strtol(argv[3], NULL, 10), argv[4]);
    } else {
        fputs("ddp-slurm is a part of " PACKAGE ", not to be run by hand\n", stderr);
        return STATUS_REFUSED;
    }
    finish();
}
