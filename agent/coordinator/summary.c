/* summary.c - the one line of a step that may run. */
#include "agent/coordinator/summary.h"
#include "checks/driver.h"
#include "common/base/clock.h"
#include "common/findings/print.h"

#include <stdlib.h>
#include <string.h>

static bool has_run(const struct check_result *check)
{
    return check->status == CHECK_PASS || check->status == CHECK_WARN;
}

/* An all-reduce that was not verified may be only a warning, but it has no bandwidth. */
static bool is_verified(const struct check_result *check)
{
    return has_run(check) && check->busbw_gbps > 0;
}

static void describe_gpus(const struct node_table *node_table, const struct verdict *verdict,
                          struct text *line)
{
    int count = (int)verdict->report.gpus_checked;
    const char *name = NULL;
    for (size_t n = 0; n < node_table->count; n++) {
        const struct inventory *inventory = &node_table->nodes[n].inventory;
        if (inventory->gpus > 0 && !inventory->foreign)
            name = !name || strcmp(name, inventory->gpu_name) == 0 ? inventory->gpu_name : "";
    }
    text_printf(line, ", %d GPU%s", count, text_plural(count));
    if (name && *name)
        text_printf(line, " (%s)", name);
}

static void describe_all_reduce(const struct check_result *checks, struct text *line)
{
    enum check_level level = LEVEL_HOST;
    if (has_run(&checks[LEVEL_NCCL]))
        level = LEVEL_NCCL;
    else if (is_verified(&checks[LEVEL_PEER]))
        level = LEVEL_PEER;
    if (!has_run(&checks[level])) {
        text_printf(line, has_run(&checks[LEVEL_GPU]) ? ", kernels verified" : ", roll call only");
        return;
    }
    if (level == LEVEL_HOST && !is_verified(&checks[level])) {
        text_printf(line, ", links verified, but no all-reduce");
        return;
    }
    text_printf(line, ", %s all-reduce verified",
                level == LEVEL_NCCL   ? "NCCL"
                : level == LEVEL_PEER ? "peer"
                                      : "host");
    if (checks[level].busbw_gbps > 0)
        text_printf(line, ", %.3g GB/s", checks[level].busbw_gbps);
}

static void describe_omission(const struct check_result *checks, enum check_level level,
                              struct text *line)
{
    const char *name;
    if (level == LEVEL_GPU)
        name = "GPUs";
    else if (level == LEVEL_NCCL)
        name = "NCCL";
    else
        name = checks_level_name(level);
    if (*checks[level].reason)
        text_printf(line, ", %s skipped (%s)", name, checks[level].reason);
}

void summary_print(const struct node_table *node_table, const struct layout *layout,
                   const struct verdict *verdict, const struct checked_scope *checked)
{
    const struct task *task = node_table->task;
    const struct check_result *checks = verdict->checks;
    long tasks = task->request.layout.world_size;
    struct text line = {0};
    if (task->request.origin.batch)
        text_printf(&line, "batch script on %s", task->request.layout.node_name);
    else
        text_printf(&line, "%ld %s%s on %zu node%s", tasks,
                    layout->launch_mode.groups & VARS_RANKS ? "rank" : "task", text_plural(tasks),
                    node_table->count, text_plural((long)node_table->count));
    if (has_run(&checks[LEVEL_GPU]))
        describe_gpus(node_table, verdict, &line);
    if (verdict->report.reused_step) {
        text_printf(&line, ", roll call passed, reused the check of step %s",
                    verdict->report.reused_step);
    } else {
        describe_all_reduce(checks, &line);
        if (checked->shortfall)
            describe_omission(checks, checked->shortfall, &line);
        else if (has_run(&checks[LEVEL_GPU]))
            describe_omission(checks, LEVEL_NCCL, &line);
    }
    print_line("%s: %s, %.1f s", checked->complete ? "ok" : "partly checked", line.data,
               clock_awake() - task->started);
    free(line.data);
}
