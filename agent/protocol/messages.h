/* messages.h - what the step's agents say to the coordinator during the check.
 *
 * Each node keeps one TCP connection to the coordinator, which is a thread of the agent on rank 0's
 * node.
 */
#pragma once

#include "agent/protocol/node_setup.h"
#include "common/findings/findings.h"
#include "common/net/hub.h"
#include "common/step/messages.h"
#include "gpu/protocol.h"
#include "gpu_bind/vendors.h"

/* Rank 0 puts this in PMIx, for the others to find it. */
struct contact {
    const char *name;
    struct strlist addresses;
    int port, master_port, jax_port; /* the last two are -1 if there is none */
};

/* An agent that has the contact address, but cannot connect, puts this in PMIx. */
struct note {
    int node, error;
    int third_error; /* of a connection to the same port of a third node; -1 if none was tried */
};

/* Those of one communicator. The coordinator puts them in PMIx, and sends only the number. */
struct nccl_ids {
    int number;
    struct strlist ids;
};

/* A check that an earlier step of the job has passed. */
struct passed_check {
    long id; /* 0 if there is none */
    const char *step;
    unsigned levels; /* a bit for each that ran */
};

struct hello {
    const char *version, *name;
    int node;
    long *ranks;
    size_t rank_count;
    int port; /* for the host check; 0 if none was free */
    bool by_pmix;
    struct passed_check check_cache;
};

struct welcome {
    const char *name; /* of the coordinator's node */
};

struct presence {
    long *missing; /* ranks */
    size_t missing_count;
};

/* What one task is given. Text is "" and a number -1 where that is unknown, or left as it was. */
struct binding {
    long rank;
    int local_rank;
    enum vendor_id vendor;
    const char *visible; /* a new list of GPUs, for that vendor's variable */
    struct strlist gpus; /* PCI addresses, as far as they are known */
    const char *cpus;
    int threads, numa_node;
    const char *nic;
};

#define NO_BINDING                      \
    ((struct binding){.rank = -1,       \
                      .local_rank = -1, \
                      .visible = "",    \
                      .cpus = "",       \
                      .threads = -1,    \
                      .numa_node = -1,  \
                      .nic = ""})

/* A GPU, and the one task whose probe checks it. */
struct gpu_assignment {
    int rank, ordinal;
    const char *pci;
};

struct inventory {
    struct binding *ranks; /* by local id */
    size_t rank_count;
    struct gpu_assignment *slots; /* each GPU once, in the order of its ranks */
    size_t slot_count;
    int gpus;
    const char *gpu_name; /* "" unless all are of one model */
    long cpus;
    bool granted; /* Slurm has given the step GPUs there, whether or not any were found */
    bool foreign; /* its GPUs are another vendor's */
    struct node_setup setup;
    struct findings findings;
};

/* The ways in which the program might reach rank 0, for each node to try. */
struct master_order {
    const char *address;
    int port;
    const char *own_name, *users_name; /* rank 0's host name, and the user's MASTER_ADDR or "" */
    const char *nccl_address;          /* the one that NCCL would pick, if that is another */
    struct strlist addresses;          /* all of rank 0's */
};

struct master_answer {
    int error; /* of the connection */
    bool own_name_works, users_name_works, nccl_works;
    char address[NET_TEXT_SIZE]; /* the node's own, towards rank 0 */
};

/* checks/host/order.h has the form of `body`. */
struct host_exchange {
    json_t *body;
    double seconds; /* that an order may take */
};

struct probe_order {
    int rank;
    bool restart;
    bool fetched_ids; /* the agent fills in the NCCL IDs that PMIx has brought it */
    struct probe_request request;
};

/* The coordinator numbers its rounds of calls from 1; this one an agent makes of its own accord. */
enum { CALL_LIST = -1 };

struct probe_orders {
    int number;
    struct probe_order *calls;
    size_t count;
};

struct probe_answer {
    int number, rank;
    struct probe_reply reply;
};

struct lost_task {
    long rank;
    enum connection_end end;
};

/* Text is "" and a number -1 where it is unknown; such a variable is left out. */
struct plan {
    unsigned groups; /* of enum variable_group */
    const char *master_addr;
    int master_port, jax_port, node_rank;
    long tasks_per_node; /* 0 if nodes differ */
    long gpu_offset, gpu_total;
    bool steer_nccl; /* NCCL's own choice of interface would not do */

    /* The agent adds the rest. */
    int gpus;
    const char *gloo_interface, *nccl_interface;
    struct binding binding;
};

/* What the agents need to watch the step. */
struct watch_plan {
    bool wanted;
    struct step_facts step;
    int supervisor_port;   /* on rank 0's node; 0 if the supervisor is beside srun */
    struct findings guess; /* of idle GPUs, if they cannot be measured; or of a forgotten srun */
    bool sound_gpus;       /* the check has found nothing against them */
};

struct final {
    int status;
    struct passed_check check_cache; /* for the node to remember */
    bool forget;                     /* or all that it remembers is void */
    struct findings findings;        /* under ddp-run, for each machine to print */
    struct watch_plan watch;
};

enum message_kind {
    MESSAGE_NONE,
    /* Through PMIx */
    MESSAGE_CONTACT,
    MESSAGE_NOTE,
    MESSAGE_NCCL_IDS,
    /* Upwards */
    MESSAGE_HELLO,
    MESSAGE_PRESENCE,
    MESSAGE_INVENTORY,
    MESSAGE_MASTER_ANSWER,
    MESSAGE_HOST_ANSWER,
    MESSAGE_IDS_FETCHED, /* the number is 0 if they did not come */
    MESSAGE_PROBE_ANSWER,
    MESSAGE_LOST_TASK,
    /* Downwards */
    MESSAGE_WELCOME,
    MESSAGE_MASTER_ORDER,
    MESSAGE_HOST_ORDER,
    MESSAGE_FETCH_IDS,
    MESSAGE_PROBE_ORDERS,
    MESSAGE_PLAN,
    MESSAGE_FAILING, /* the step is likely to fail; a signal that follows is no cancellation */
    MESSAGE_BLAME,   /* has only the findings of a `final`: those against that node */
    MESSAGE_FINAL,
    MESSAGE_KINDS
};

struct message {
    enum message_kind kind;
    union {
        struct contact contact;
        struct note note;
        struct nccl_ids nccl_ids;
        struct hello hello;
        struct presence presence;
        struct inventory inventory;
        struct master_order master_order;
        struct master_answer master_answer;
        struct host_exchange host;
        struct probe_orders probe_orders;
        struct probe_answer probe_answer;
        struct lost_task lost_task;
        struct welcome welcome;
        struct plan plan;
        struct final final;
    };
};

/* For parts that outlive their message. */
extern const struct wire_type passed_check_type, presence_type, inventory_type, plan_type,
    watch_plan_type;

json_t *message_encode(const struct message *message);

/* MESSAGE_NONE if it is of no known kind. The caller clears the message, or takes over its part
 * and sets the kind to MESSAGE_NONE. */
struct message message_decode(const json_t *json);
void message_clear(struct message *message);

/* Does nothing on a NULL connection. */
void message_send(struct connection *connection, const struct message *message);

/* The form for PMIx: a new string, or NULL if it is too large. */
char *message_seal(const struct key *key, const struct message *message);

struct message message_unseal(const struct key *key, const char *text);
