/* messages.c - the one place where the agents' messages become JSON, and structs again. */
#include "agent/protocol/messages.h"
#include "common/net/contact.h"
#include "common/wire/json.h"

#include <string.h>

#define UNSET .unset = (-1)

#define WIRE_OWNER struct contact
static WIRE_TYPE(contact_type, WIRE(name), WIRE(addresses), WIRE(port), WIRE(master_port, UNSET),
                 WIRE(jax_port, UNSET));
#undef WIRE_OWNER

#define WIRE_OWNER struct note
static WIRE_TYPE(note_type, WIRE(node, UNSET), WIRE(error), WIRE(third_error, UNSET));
#undef WIRE_OWNER

#define WIRE_OWNER struct nccl_ids
static WIRE_TYPE(nccl_ids_type, WIRE(number), WIRE(ids));
#undef WIRE_OWNER

#define WIRE_OWNER struct passed_check
WIRE_TYPE(passed_check_type, WIRE(id), WIRE(step), WIRE(levels));
#undef WIRE_OWNER

#define WIRE_OWNER struct hello
static WIRE_TYPE(hello_type, WIRE(version), WIRE(name), WIRE(node, UNSET),
                 WIRE_ARRAY(ranks, rank_count), WIRE(port), WIRE(by_pmix),
                 WIRE_NESTED(check_cache, passed_check_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct welcome
static WIRE_TYPE(welcome_type, WIRE(name));
#undef WIRE_OWNER

#define WIRE_OWNER struct presence
WIRE_TYPE(presence_type, WIRE_ARRAY(missing, missing_count, .if_default = WIRE_KEEP));
#undef WIRE_OWNER

#define WIRE_OWNER struct binding
static WIRE_TYPE(binding_type, WIRE(rank, UNSET), WIRE(local_rank, UNSET), WIRE(visible),
                 WIRE(gpus), WIRE(cpus), WIRE(threads, UNSET), WIRE(numa_node, UNSET), WIRE(nic),
                 WIRE(vendor));
#undef WIRE_OWNER

#define WIRE_OWNER struct gpu_assignment
static WIRE_TYPE(assignment_type, WIRE(rank, UNSET), WIRE(ordinal), WIRE(pci));
#undef WIRE_OWNER

#define WIRE_OWNER struct inventory
WIRE_TYPE(inventory_type, WIRE_NESTED_ARRAY(ranks, rank_count, binding_type),
          WIRE_NESTED_ARRAY(slots, slot_count, assignment_type), WIRE(gpus), WIRE(gpu_name),
          WIRE(cpus), WIRE(granted), WIRE(foreign), WIRE_NESTED(setup, node_setup_type),
          WIRE_NESTED(findings, findings_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct master_order
static WIRE_TYPE(master_order_type, WIRE(address), WIRE(port), WIRE(own_name), WIRE(users_name),
                 WIRE(nccl_address), WIRE(addresses));
#undef WIRE_OWNER

#define WIRE_OWNER struct master_answer
static WIRE_TYPE(master_answer_type, WIRE(error), WIRE(own_name_works), WIRE(users_name_works),
                 WIRE(nccl_works), WIRE(address));
#undef WIRE_OWNER

#define WIRE_OWNER struct host_exchange
/* NOLINTNEXTLINE(bugprone-sizeof-expression): the member is that pointer. */
static WIRE_TYPE(host_type, WIRE_NESTED(body, wire_opaque), WIRE(seconds));
#undef WIRE_OWNER

#define WIRE_OWNER struct probe_order
static WIRE_TYPE(probe_order_type, WIRE(rank, UNSET), WIRE(restart), WIRE(fetched_ids),
                 WIRE_NESTED(request, probe_request_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct probe_orders
static WIRE_TYPE(probe_orders_type, WIRE(number),
                 WIRE_NESTED_ARRAY(calls, count, probe_order_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct probe_answer
static WIRE_TYPE(probe_answer_type, WIRE(number), WIRE(rank, UNSET),
                 WIRE_NESTED(reply, probe_reply_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct lost_task
static WIRE_TYPE(lost_task_type, WIRE(rank, UNSET), WIRE(end));
#undef WIRE_OWNER

#define WIRE_OWNER struct plan
WIRE_TYPE(plan_type, WIRE(groups), WIRE(master_addr), WIRE(master_port, UNSET),
          WIRE(jax_port, UNSET), WIRE(node_rank, UNSET), WIRE(tasks_per_node, UNSET),
          WIRE(gpu_offset, UNSET), WIRE(gpu_total, UNSET), WIRE(steer_nccl), WIRE(gpus),
          WIRE(gloo_interface), WIRE(nccl_interface), WIRE_NESTED(binding, binding_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct watch_plan
WIRE_TYPE(watch_plan_type, WIRE(wanted), WIRE_NESTED(step, step_facts_type), WIRE(supervisor_port),
          WIRE_NESTED(guess, findings_if_any_type), WIRE(sound_gpus));
#undef WIRE_OWNER

#define WIRE_OWNER struct final
static WIRE_TYPE(final_type, WIRE(status), WIRE_NESTED(check_cache, passed_check_type),
                 WIRE(forget), WIRE_NESTED(findings, findings_type),
                 WIRE_NESTED(watch, watch_plan_type));
#undef WIRE_OWNER

static const struct wire_type no_members;

static const struct {
    const char *op;
    const struct wire_type *type;
} kinds[MESSAGE_KINDS] = {
    [MESSAGE_NONE] = {"", &no_members},
    [MESSAGE_CONTACT] = {"contact", &contact_type},
    [MESSAGE_NOTE] = {"note", &note_type},
    [MESSAGE_NCCL_IDS] = {"nccl_ids", &nccl_ids_type},
    [MESSAGE_HELLO] = {"hello", &hello_type},
    [MESSAGE_PRESENCE] = {"present", &presence_type},
    [MESSAGE_INVENTORY] = {"inventory", &inventory_type},
    [MESSAGE_MASTER_ANSWER] = {"master_answer", &master_answer_type},
    [MESSAGE_HOST_ANSWER] = {"host_answer", &host_type},
    [MESSAGE_IDS_FETCHED] = {"ids_fetched", &nccl_ids_type},
    [MESSAGE_PROBE_ANSWER] = {"probed", &probe_answer_type},
    [MESSAGE_LOST_TASK] = {"lost", &lost_task_type},
    [MESSAGE_WELCOME] = {"welcome", &welcome_type},
    [MESSAGE_MASTER_ORDER] = {"master", &master_order_type},
    [MESSAGE_HOST_ORDER] = {"host", &host_type},
    [MESSAGE_FETCH_IDS] = {"fetch_ids", &nccl_ids_type},
    [MESSAGE_PROBE_ORDERS] = {"probe", &probe_orders_type},
    [MESSAGE_PLAN] = {"plan", &plan_type},
    [MESSAGE_FAILING] = {"doomed", &no_members},
    [MESSAGE_BLAME] = {"blame", &final_type},
    [MESSAGE_FINAL] = {"final", &final_type},
};

/* All parts of a message start at the same address. */
json_t *message_encode(const struct message *message)
{
    json_t *json = wire_encode(kinds[message->kind].type, &message->contact);
    json_object_set_new(json, "op", json_string(kinds[message->kind].op));
    return json;
}

struct message message_decode(const json_t *json)
{
    const char *op = json_text(json, "op");
    struct message message = {.kind = MESSAGE_NONE};
    for (enum message_kind kind = 0; *op && kind < MESSAGE_KINDS; kind++)
        if (strcmp(op, kinds[kind].op) == 0)
            message.kind = kind;
    wire_decode(kinds[message.kind].type, json, &message.contact);
    return message;
}

void message_clear(struct message *message)
{
    wire_clear(kinds[message->kind].type, &message->contact);
    message->kind = MESSAGE_NONE;
}

void message_send(struct connection *connection, const struct message *message)
{
    if (connection)
        connection_give(connection, message_encode(message));
}

char *message_seal(const struct key *key, const struct message *message)
{
    json_t *json = message_encode(message);
    char *sealed = contact_seal(key, json);
    json_decref(json);
    return sealed;
}

struct message message_unseal(const struct key *key, const char *text)
{
    json_t *json = contact_open(key, text);
    struct message message = message_decode(json);
    json_decref(json);
    return message;
}
