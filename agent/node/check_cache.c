/* check_cache.c - a node's note of the checks that its job has passed.
 *
 * One file for each job, which the plugin removes when a task fails and when the job ends. It is a
 * small hash table, so that steps which run side by side on other GPUs keep their own entries. */
#include "agent/node/check_cache.h"
#include "common/launch/apptainer.h"
#include "gpu/protocol.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SLOT_BYTES = 4096, SLOTS = 251 };

#define WIRE_OWNER struct check_cache
WIRE_TYPE(check_cache_type, WIRE_NESTED(check, passed_check_type),
          WIRE_NESTED(list, gpu_listing_type), WIRE(listed), WIRE(fingerprint), WIRE(time));
#undef WIRE_OWNER

static bool shapes_the_check(const char *entry)
{
    static const char *const prefixes[] = {
        "NCCL_",
        "CUDA_DEVICE_ORDER=",
        "FI_",
        "UCX_",
        "LD_",
        "VIRTUAL_ENV=",
        "CONDA_PREFIX=",
        "PATH=",
        "PYTHONPATH=",
        PROBE_PYTHON_VARIABLE,
        "SLURM_RESTART_COUNT=",
        "APPTAINER_BIND=",
        "SINGULARITY_BIND=",
        "PYXIS_",
        "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_",
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(entry, prefixes[i]))
            return true;
    return false;
}

/* What else the probe's findings depend on: the container, and the limit on locked memory. */
static void describe_surroundings(const struct request *request, struct text *out)
{
    struct stat image = {0};
    size_t program = apptainer_find_program(request->argv.items);
    /* Slurm takes this out of the program's environment when it applies it. */
    const char *memlock = getenv("SLURM_RLIMIT_MEMLOCK"), *container = request->origin.container;
    text_printf(out, "%s\n%s\n", memlock ? memlock : "", container ? container : "");
    for (size_t i = 0; i < program; i++)
        text_printf(out, "%s\n", request->argv.items[i]);
    /* An image that is no file here, such as docker://pytorch:latest, may change at any time. */
    if (container && strcmp(container, CONTAINER_APPTAINER) == 0 &&
        (!program || stat(request->argv.items[program - 1], &image) != 0))
        text_printf(out, "%s\n", request->slurm.step);
    text_printf(out, "%lu %ld.%ld\n", (unsigned long)image.st_ino, (long)image.st_ctim.tv_sec,
                image.st_ctim.tv_nsec);
}

static long fingerprint(const struct task *task)
{
    const struct request *request = &task->request;
    const struct options *options = &request->options;
    const char *visible = request->grant.free_gpus ? task_env(task, "CUDA_VISIBLE_DEVICES") : NULL;
    struct text facts = {0};
    text_printf(&facts, "%s\n%s\n%s\n%d\n%s\n%s\n%s\n", request->layout.node_list,
                request->grant.gpu_ids, visible ? visible : "", options_check_gpus(options),
                options->text[OPTION_NCCL], options->text[OPTION_INTERFACE],
                options->text[OPTION_MIN_BUSBW]);
    describe_surroundings(request, &facts);
    struct key key = key_from_secret(facts.data);
    free(facts.data);
    /* A sum, because the order of the variables means nothing. */
    uint64_t sum = key_number(&key, "");
    for (size_t i = 0; i < request->env.count; i++)
        if (shapes_the_check(request->env.items[i]))
            sum += key_number(&key, request->env.items[i]);
    return (long)(sum >> 1);
}

/* The folder is everyone's, so only a plain file that is ours alone will do. One with an execute
 * bit is in doubt: an agent was still looking at the GPUs after its step, or was killed at it. */
static int open_check_cache(const struct task *task, int flags)
{
    struct stat file;
    int fd = open(task->request.slurm.check_cache_path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
                  0600);
    if (fd < 0 || (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_uid == geteuid() &&
                   file.st_nlink == 1 && !(file.st_mode & 0177)))
        return fd;
    close(fd);
    return -1;
}

void check_cache_load(const struct task *task, double now, struct check_cache *check_cache)
{
    *check_cache = (struct check_cache){0};
    enum check_mode mode = task->request.options.check;
    /* Whoever attaches a step to a running job wants to know how things are now. */
    bool may_reuse = (mode == CHECKS_AUTO || mode == CHECKS_HOST) && !task->request.origin.attached;
    int fd = may_reuse ? open_check_cache(task, O_RDONLY) : -1;
    if (fd < 0)
        return;
    long wanted = fingerprint(task);
    char slot[SLOT_BYTES + 1] = "";
    ssize_t got = pread(fd, slot, SLOT_BYTES, (off_t)(wanted % SLOTS) * SLOT_BYTES);
    close(fd);

    json_t *entry = got > 0 ? json_loads(slot, 0, NULL) : NULL;
    wire_decode(&check_cache_type, entry, check_cache);
    json_decref(entry);
    if (check_cache->fingerprint != wanted || now < check_cache->time ||
        now >= check_cache->time + CHECK_CACHE_LIFE_SECONDS)
        wire_clear(&check_cache_type, check_cache);
}

void check_cache_store(const struct task *task, const struct check_cache *check_cache, double now)
{
    long number = fingerprint(task);
    char slot[SLOT_BYTES] = "";
    json_t *entry =
        wire_encode(&check_cache_type, &(struct check_cache){check_cache->check, check_cache->list,
                                                             check_cache->listed, number, now});
    size_t length = json_dumpb(entry, slot, sizeof(slot), JSON_COMPACT);
    json_decref(entry);
    struct stat file;
    if (lstat(task->request.slurm.check_cache_path, &file) == 0 && (file.st_mode & S_IXUSR) &&
        S_ISREG(file.st_mode))
        check_cache_forget(task);
    int fd = length > 0 && length < sizeof(slot) ? open_check_cache(task, O_WRONLY | O_CREAT) : -1;
    if (fd < 0)
        return;
    if (pwrite(fd, slot, sizeof(slot), (off_t)(number % SLOTS) * SLOT_BYTES) != sizeof(slot))
        check_cache_forget(task);
    close(fd);
}

void check_cache_forget(const struct task *task)
{
    unlink(task->request.slurm.check_cache_path);
}
