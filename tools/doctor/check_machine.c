/* check_machine.c - what the machine offers a job: driver, NCCL, limits and ports. */
#include "tools/doctor/checks.h"

#include "checks/gpu/health.h"
#include "common/base/text.h"
#include "common/net/ports.h"
#include "gpu/host_facts.h"
#include "tools/doctor/gpus.h"

#include <stdlib.h>

#define DRIVER_CURE "see whether nvidia-smi works; with NVSwitch, check nvidia-fabricmanager too"

static void check_nccl(const struct nccl_facts *nccl, const char *wanted, struct results *results)
{
    const char *path = nccl->path, *passed_over = nccl->passed_over;
    if (*wanted && *passed_over) { /* the site's is the first that the probe tries */
        results_add(results, RESULT_PROBLEM, "nccl", "nccl=%s", passed_over);
        results_cure(results, "name a libnccl.so.2 or its folder, or remove the setting");
    } else if (*path && *passed_over) {
        results_add(results, RESULT_WARNING, "nccl", "%s; the next is %s", passed_over, path);
        results_cure(results, "mend or remove the one that does not load");
    } else if (*path) {
        results_add(results, RESULT_OK, "nccl", "%s is version %s", path, nccl->version);
    } else {
        results_add(results, RESULT_WARNING, "nccl",
                    "none found (%s), so a job that brings none skips the NCCL check", nccl->error);
        results_cure(results, "install NCCL, or set nccl= to a libnccl.so.2");
    }
}

static void check_limits(struct results *results)
{
    struct host_facts host = host_facts_read();
    struct node_facts facts = {
        .driver = "",
        .nccl = "",
        .shm_mib = host.shm_mib,
        .memlock_kib = host.memlock_kib,
    };
    for (size_t i = 0; i < host.port_count; i++)
        facts.uses_rdma |= host.ports[i].state == PORT_UP;
    struct gpu_levels node = {
        .slots = &(struct gpu_slot){.pci = ""},
        .node_names = (const char *[]){"here"},
    };
    struct troubles troubles = {0};
    struct findings findings = {0};
    health_judge_nodes(&facts, 1, &troubles);
    troubles_report(&troubles, &node, &findings);
    for (size_t i = 0; i < findings.count; i++) {
        results_add(results, RESULT_WARNING, "limits", "%s", findings.items[i]->message);
        results_cure(results, "%s", findings.items[i]->cure);
    }
    if (findings.count == 0)
        results_add(results, RESULT_OK, "limits", "/dev/shm has room, and %s",
                    facts.uses_rdma ? "this shell's memlock limit suits RDMA"
                                    : "without RDMA the memlock limit does not matter");
    findings_clear(&findings);
    wire_clear(&host_facts_type, &host);
}

static void report_driver(const struct probe_reply *reply, struct results *results)
{
    size_t count = reply->listing.count;
    const char *version = reply->driver;
    results_add(results, RESULT_OK, "driver", "%s%sshows %zu GPU%s (%s)", version,
                *version ? " " : "", count, text_plural((long)count), reply->listing.gpus[0].name);
    if (*reply->nvml_error) {
        results_add(results, RESULT_WARNING, "driver", "the GPUs' health cannot be read: %s",
                    reply->nvml_error);
        results_cure(results, "install the driver's libnvidia-ml.so.1, and build with nvml.h");
    }
}

void check_gpus(const struct installation *installation, struct results *results)
{
    const struct options *options = &installation->options;
    const char *nccl = options->text[OPTION_NCCL];
    struct probe_reply reply =
        gpus_list(installation->helpers, nccl, options_timeouts(options).gpu);
    bool shown = reply.listing.count > 0;
    bool silent = reply.outcome == PROBE_CRASHED || reply.outcome == PROBE_TIMED_OUT;
    if (shown) {
        report_driver(&reply, results);
        check_nccl(&reply.nccl, nccl, results);
        check_limits(results);
    } else if (silent) {
        results_add(results, RESULT_PROBLEM, "driver", "the probe that starts the CUDA driver %s",
                    reply.error);
        results_cure(results, DRIVER_CURE);
    } else if (!gpus_are_fitted()) {
        results_add(results, RESULT_SKIPPED, "driver",
                    "no NVIDIA GPU here, so neither driver, NCCL nor limits are checked");
        if (reply.outcome == PROBE_NOT_STARTED)
            results_add(results, RESULT_SKIPPED, "probe", "ddp-gpu-probe %s", reply.error);
    } else if (reply.outcome == PROBE_NOT_STARTED) {
        results_add(results, RESULT_PROBLEM, "probe",
                    "this machine's GPUs go unchecked: %s/ddp-gpu-probe %s", installation->helpers,
                    reply.error);
        results_cure(results, "build spank-ddp with --with-cuda, and install that");
    } else {
        const char *error = reply.listing.error;
        results_add(results, RESULT_PROBLEM, "driver",
                    "this machine has NVIDIA GPUs, but the driver shows none%s%s",
                    *error ? ": " : "", error);
        results_cure(results, DRIVER_CURE);
    }
    probe_reply_clear(&reply);
}

/* "FIRST-LAST", or one port. */
static struct port_range parse_range(const char *text)
{
    char *rest;
    int first = (int)strtol(text, &rest, 10);
    return (struct port_range){first, *rest == '-' ? (int)strtol(rest + 1, NULL, 10) : first};
}

static struct port_range overlap(struct port_range a, struct port_range b)
{
    return (struct port_range){a.first > b.first ? a.first : b.first,
                               a.last < b.last ? a.last : b.last};
}

/* The kernel lists adjacent reservations as one. */
static bool is_reserved(struct port_range ports)
{
    char *list = text_read_file("/proc/sys/net/ipv4/ip_local_reserved_ports", 1 << 20);
    struct strlist ranges = {0};
    bool reserved = false;
    strlist_split(&ranges, list, ",\n");
    for (size_t i = 0; i < ranges.count; i++) {
        struct port_range range = parse_range(ranges.items[i]);
        reserved |= range.first <= ports.first && ports.last <= range.last;
    }
    strlist_clear(&ranges);
    free(list);
    return reserved;
}

void check_ports(const struct installation *installation, struct results *results)
{
    struct port_range ports = installation->options.ports, ephemeral = ports_ephemeral();
    struct port_range shared = overlap(ports, ephemeral);
    if (ephemeral.last == 0) {
        results_add(results, RESULT_SKIPPED, "ports", "the ephemeral range cannot be read");
    } else if (shared.first > shared.last || is_reserved(shared)) {
        results_add(results, RESULT_OK, "ports", "%d-%d is %s the ephemeral range %d-%d",
                    ports.first, ports.last, shared.first > shared.last ? "outside" : "reserved in",
                    ephemeral.first, ephemeral.last);
    } else {
        results_add(results, RESULT_PROBLEM, "ports",
                    "%d-%d overlaps the ephemeral range %d-%d, so any outgoing connection can take "
                    "a job's MASTER_PORT",
                    ports.first, ports.last, ephemeral.first, ephemeral.last);
        results_cure(results,
                     "set ports= outside that range, or add %d-%d to the sysctl "
                     "net.ipv4.ip_local_reserved_ports",
                     ports.first, ports.last);
    }

    const char *srun_ports = site_setting(&installation->site, "srunportrange");
    shared = overlap(ports, parse_range(srun_ports ? srun_ports : "0"));
    if (shared.first <= shared.last) {
        results_add(results, RESULT_WARNING, "ports",
                    "%d-%d overlaps SrunPortRange=%s, so an srun can take a job's MASTER_PORT",
                    ports.first, ports.last, srun_ports);
        results_cure(results, "set ports= outside that range");
    }
}
