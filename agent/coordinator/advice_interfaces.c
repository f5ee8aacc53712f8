/* advice_interfaces.c - hold NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME against the nodes. */
#include "agent/coordinator/advice.h"
#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/net/net.h"

#include <stdlib.h>
#include <string.h>

/* The index of the interface that a library would take on that node, or -1. */
typedef long choose_fn(const struct advice_input *input, const char *value,
                       const struct node_setup *setup);

/* NCCL's form: an optional ^ for "all but", an optional = for whole names, and then prefixes. */
static bool nccl_matches(const char *value, const char *interface)
{
    bool negated = *value == '^', exact = value[negated] == '=';
    struct strlist names = {0};
    strlist_split(&names, value + negated + exact, ",");
    bool listed = names.count == 0;
    for (size_t i = 0; i < names.count; i++) {
        names.items[i][strcspn(names.items[i], ":")] = '\0';
        const char *rest = text_after(interface, names.items[i]);
        listed |= rest && !(exact && *rest);
    }
    strlist_clear(&names);
    return listed != negated;
}

/* NCCL meets on the first match in the kernel's order, which starts with lo. */
static long nccl_choice(const struct advice_input *input, const char *value,
                        const struct node_setup *setup)
{
    const char *family = env_get(input->env, "NCCL_SOCKET_FAMILY");
    for (size_t i = 0; i < setup->addresses.count; i++) {
        const char *other = strchr(setup->addresses.items[i], ':') ? "AF_INET" : "AF_INET6";
        if (nccl_matches(value, setup->interfaces.items[i]) &&
            !(family && strcmp(family, other) == 0))
            return (long)i;
    }
    return -1;
}

/* gloo takes whole names, and needs every one. */
static long gloo_choice(const struct advice_input *input, const char *value,
                        const struct node_setup *setup)
{
    (void)input;
    struct strlist names = {0};
    strlist_split(&names, value, ",");
    long index = -1;
    for (size_t i = 0; i < names.count && (i == 0 || index >= 0); i++)
        index = strlist_find(&setup->interfaces, names.items[i]);
    strlist_clear(&names);
    return index;
}

static bool all_are_known(const struct advice_input *input)
{
    for (size_t n = 0; n < input->node_count; n++) {
        const struct node_setup *setup = &input->nodes[n].setup;
        if (setup->addresses.count == 0 || setup->addresses.count != setup->interfaces.count)
            return false;
    }
    return true;
}

/* Several of Slurm's nodes can be one host, and then any interface will do. */
static const struct advice_node *on_another_host(const struct advice_input *input)
{
    for (const struct advice_node *node = input->nodes; node < input->nodes + input->node_count;
         node++)
        if (node->address && strlist_find(&input->nodes[0].setup.addresses, node->address) < 0)
            return node;
    return NULL;
}

/* What is wrong with the value, as a new string; NULL if nothing is known to be. */
static char *find_fault(const struct advice_input *input, const char *value, choose_fn *choose,
                        struct strlist *lacking)
{
    for (size_t n = 0; n < input->node_count; n++)
        if (choose(input, value, &input->nodes[n].setup) < 0)
            strlist_add(lacking, input->nodes[n].name);
    if (lacking->count == input->node_count)
        return must_strdup("fits no interface on any node of the step");
    if (lacking->count > 0) {
        char *nodes = hostlist_compress(lacking);
        char *fault =
            must_format("fits no interface on %s, though it does on the other nodes", nodes);
        free(nodes);
        return fault;
    }
    const struct advice_node *other = on_another_host(input);
    const struct node_setup *first = &input->nodes[0].setup;
    long index = choose(input, value, first);
    const char *address = first->addresses.items[index];
    if (!other || !(net_is_loopback(address) || strlist_has(&other->setup.addresses, address)))
        return NULL;
    return must_format("selects %s, whose address %s leads no other node to %s",
                       first->interfaces.items[index], address, input->nodes[0].name);
}

/* Offers the interfaces on which the nodes have just reached rank 0. */
static void complete_cure(const struct advice_input *input, struct finding *finding, bool takes_any)
{
    struct strlist names = {0};
    for (const struct advice_node *node = input->nodes; node < input->nodes + input->node_count;
         node++) {
        long index = node->address ? strlist_find(&node->setup.addresses, node->address) : -1;
        if (index >= 0 && !strlist_has(&names, node->setup.interfaces.items[index]))
            strlist_add(&names, node->setup.interfaces.items[index]);
    }
    char *list = strlist_join(&names, ",");
    bool offered = names.count == 1 || (names.count > 1 && takes_any);
    finding_complete_cure(finding, "%s%s%s", offered ? ", or set it to " : "", offered ? list : "",
                          offered ? ", on which the nodes reach each other" : "");
    free(list);
    strlist_clear(&names);
}

static void judge(const struct advice_input *input, const char *name, const char *value,
                  enum finding_id id, struct findings *out)
{
    bool nccl = id == FINDING_NCCL_INTERFACE;
    /* Both libraries pass over a value of one character. */
    if (!value || strlen(value) < 2)
        return;
    struct strlist lacking = {0};
    char *fault = find_fault(input, value, nccl ? nccl_choice : gloo_choice, &lacking);
    if (fault) {
        struct finding *finding =
            findings_raise(out, id, "%s=%.100s %s, so %s cannot connect the ranks", name, value,
                           fault, nccl ? "NCCL" : "gloo");
        complete_cure(input, finding, nccl);
        if (lacking.count < input->node_count)
            strlist_add_all(&finding->nodes, &lacking);
    }
    strlist_clear(&lacking);
    free(fault);
}

void advice_on_interfaces(const struct advice_input *input, struct findings *out)
{
    static const char nccl[] = "NCCL_SOCKET_IFNAME", gloo[] = "GLOO_SOCKET_IFNAME";
    if (!all_are_known(input))
        return;
    size_t with_gpus = 0;
    for (size_t n = 0; n < input->node_count; n++)
        with_gpus += input->nodes[n].gpus > 0;
    bool together = input->launch.command.purpose == PURPOSE_WORK && !input->program.chores_only &&
                    input->launch.mode != ENV_NONE && !input->warn_only;
    size_t first = out->count;
    if (with_gpus > 1 && (input->checks_nccl || together))
        judge(input, nccl, advice_variable(input, nccl), FINDING_NCCL_INTERFACE, out);
    if (!input->checks_nccl || input->program.sets_up)
        findings_demote(out, first);
    if (together && (input->tasks > 1 || input->program.launchers > 0))
        judge(input, gloo, advice_variable(input, gloo), FINDING_GLOO_INTERFACE, out);
}
