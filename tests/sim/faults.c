/* faults.c - reads DDP_SIM_FAULTS, a comma list of KIND[=VALUE][@HOST[:GPU]]. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "tests/sim/faults.h"
#include "tests/sim/node.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum value_type { NO_VALUE, NUMBER, TEXT };

static const struct {
    const char *name;
    enum value_type type;
    const char *usual;
} kinds[FAULT_COUNT] = {
    [FAULT_FLIP_KERNEL] = {"flip_kernel", NO_VALUE, ""},
    [FAULT_FLIP_PEER] = {"flip_peer", NO_VALUE, ""},
    [FAULT_FLIP_PCIE] = {"flip_pcie", NO_VALUE, ""},
    [FAULT_FLIP_NCCL] = {"flip_nccl", NO_VALUE, ""},
    [FAULT_FLIP_NCCL_PAIR] = {"flip_nccl_pair", NO_VALUE, ""},
    [FAULT_HANG_INIT] = {"hang_init", NO_VALUE, ""},
    [FAULT_HANG_KERNEL] = {"hang_kernel", NO_VALUE, ""},
    [FAULT_HANG_NCCL_INIT] = {"hang_nccl_init", NO_VALUE, ""},
    [FAULT_HANG_COLLECTIVE] = {"hang_collective", NO_VALUE, ""},
    [FAULT_HANG_ABORT] = {"hang_abort", NO_VALUE, ""},
    [FAULT_CRASH_INIT] = {"crash_init", NO_VALUE, ""},
    [FAULT_CRASH_KERNEL] = {"crash_kernel", NO_VALUE, ""},
    [FAULT_CRASH_NCCL_INIT] = {"crash_nccl_init", NO_VALUE, ""},
    [FAULT_CRASH_COLLECTIVE] = {"crash_collective", NO_VALUE, ""},
    [FAULT_CRASH_ABORT] = {"crash_abort", NO_VALUE, ""},
    [FAULT_DEEP_STACK] = {"deep_stack", NUMBER, "12"},
    [FAULT_HOST_MEMORY] = {"host_memory", NUMBER, "512"},
    [FAULT_SLOW_INIT] = {"slow_init", NUMBER, "15"},
    [FAULT_SLOW_NCCL_INIT] = {"slow_nccl_init", NUMBER, "55"},
    [FAULT_NOT_READY] = {"not_ready", NO_VALUE, ""},
    [FAULT_NO_DEVICE] = {"no_device", NO_VALUE, ""},
    [FAULT_NO_OPEN] = {"no_open", NO_VALUE, ""},
    [FAULT_NO_IMAGE] = {"no_image", NO_VALUE, ""},
    [FAULT_NO_PEER] = {"no_peer", NO_VALUE, ""},
    [FAULT_SLOW_LINK] = {"slow_link", NUMBER, "0.005"},
    [FAULT_NCCL_ERROR] = {"nccl_error", TEXT, "simulated transport failure"},
    [FAULT_NCCL_INIT_ERROR] = {"nccl_init_error", TEXT, "simulated failure to start"},
    [FAULT_EXCLUSIVE] = {"exclusive", NO_VALUE, ""},
    [FAULT_MIG] = {"mig", NO_VALUE, ""},
    [FAULT_MPS] = {"mps", NO_VALUE, ""},
    [FAULT_LOW_MEMORY] = {"low_memory", NUMBER, "8"},
    [FAULT_BUSY] = {"busy", NUMBER, "128"},
    [FAULT_NO_NVML] = {"no_nvml", NO_VALUE, ""},
    [FAULT_LOST] = {"lost", NO_VALUE, ""},
    [FAULT_ECC] = {"ecc", NUMBER, "2"},
    [FAULT_REMAP_FAILED] = {"remap_failed", NO_VALUE, ""},
    [FAULT_REMAP_PENDING] = {"remap_pending", NO_VALUE, ""},
    [FAULT_SLOWDOWN] = {"slowdown", NO_VALUE, ""},
    [FAULT_NVLINKS_DOWN] = {"nvlinks_down", NUMBER, "2"},
    [FAULT_NARROW_PCIE] = {"narrow_pcie", NUMBER, "4"},
    [FAULT_FABRIC] = {"fabric", NO_VALUE, ""},
    [FAULT_FABRIC_HEALTH] = {"fabric_health", NUMBER, "0x1a9"},
    [FAULT_THERMAL] = {"thermal", NO_VALUE, ""},
    [FAULT_POWER_CAP] = {"power_cap", NO_VALUE, ""},
    [FAULT_RECOVERY] = {"recovery", NUMBER, "1"},
    [FAULT_DRIVER] = {"driver", TEXT, "580.1.1"},
    [FAULT_NCCL_VERSION] = {"nccl_version", TEXT, "2.21.5"},
    [FAULT_NETWORK] = {"network", TEXT, "IB"},
    [FAULT_HALF_RAIL] = {"half_rail", NO_VALUE, ""},
    [FAULT_NVL72] = {"nvl72", NUMBER, "1"},
    [FAULT_GH200] = {"gh200", NO_VALUE, ""},
    [FAULT_BLACKWELL] = {"blackwell", NO_VALUE, ""},
    [FAULT_BRIDGED] = {"bridged", NO_VALUE, ""},
    [FAULT_PEER_GROUPS] = {"peer_groups", NUMBER, "2"},
    [FAULT_RAILS] = {"rails", TEXT, "slow"},
};

struct entry {
    enum fault kind;
    const char *value;
    int gpu;
};

static struct strlist words; /* what the entries point into */
static struct entry *entries;
static size_t entry_count;

/* Ends `text` at its last `separator`, and returns what followed, or NULL. */
static char *cut_off(char *text, char separator)
{
    char *at = text ? strrchr(text, separator) : NULL;

    if (at)
        *at++ = '\0';
    return at;
}

static bool is_positive_number(const char *text)
{
    char *end;

    return strtod(text, &end) > 0 && *end == '\0';
}

/* A part of a path in place of a host tells copies of a stand-in apart. */
static bool applies_to(const char *host)
{
    if (*host != '/')
        return !*host || strcmp(host, "*") == 0 || strcmp(host, node_host()) == 0;
    char *loaded = text_read_file("/proc/self/maps", 1 << 20);
    bool found = loaded && strstr(loaded, host);

    free(loaded);
    return found;
}

static void parse_entry(char *word)
{
    char *host = cut_off(word, '@');
    const char *gpu_text = cut_off(host, ':');
    char *value = strchr(word, '=');
    long gpu = ANY_GPU;
    int kind = 0;

    if (value)
        *value++ = '\0';
    while (kind < FAULT_COUNT && strcmp(kinds[kind].name, word) != 0)
        kind++;
    if (kind == FAULT_COUNT)
        node_die("DDP_SIM_FAULTS: unknown kind \"%s\"", word);
    if (value && (kinds[kind].type == NO_VALUE ||
                  (kinds[kind].type == NUMBER && !is_positive_number(value))))
        node_die("DDP_SIM_FAULTS: %s cannot be \"%s\"", word, value);
    if (gpu_text && !text_to_long(gpu_text, 0, NODE_MAX_GPUS - 1, &gpu))
        node_die("DDP_SIM_FAULTS: \"%s\" is not a GPU's index", gpu_text);

    if (host && !applies_to(host))
        return;
    entries = must_grow(entries, entry_count, sizeof(*entries));
    entries[entry_count++] = (struct entry){kind, value ? value : kinds[kind].usual, (int)gpu};
}

static void parse(void)
{
    char *of_node = text_read_file("/dev/shm/ddp-sim-faults", 1 << 16);
    strlist_split(&words, getenv("DDP_SIM_FAULTS"), ",");
    strlist_split(&words, of_node, ",\n");
    free(of_node);
    for (size_t i = 0; i < words.count; i++)
        parse_entry(words.items[i]);
}

void faults_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, parse);
}

const char *fault_text(enum fault kind, int gpu, const char *healthy)
{
    faults_load();
    for (size_t i = entry_count; i-- > 0;)
        if (entries[i].kind == kind &&
            (gpu == ANY_GPU || entries[i].gpu == ANY_GPU || entries[i].gpu == gpu))
            return entries[i].value;
    return healthy;
}

bool fault_on(enum fault kind, int gpu)
{
    return fault_text(kind, gpu, NULL) != NULL;
}

double fault_number(enum fault kind, int gpu, double healthy)
{
    const char *text = fault_text(kind, gpu, NULL);

    return text ? strtod(text, NULL) : healthy;
}

static void use_stack(size_t bytes)
{
    volatile char *stack = alloca(bytes);

    for (size_t left = bytes; left >= 1024; left -= 1024)
        stack[left - 1] = 0;
}

void fault_hang_or_crash(enum fault hang, enum fault crash, int gpu)
{
    if (fault_on(FAULT_DEEP_STACK, gpu))
        use_stack((size_t)(fault_number(FAULT_DEEP_STACK, gpu, 0) * (1 << 20)));
    if (fault_on(crash, gpu)) {
        sigset_t segv;

        node_trace(gpu, "%s", kinds[crash].name);
        prctl(PR_SET_DUMPABLE, 0); /* no core file */
        signal(SIGSEGV, SIG_DFL);
        sigemptyset(&segv);
        sigaddset(&segv, SIGSEGV);
        pthread_sigmask(SIG_UNBLOCK, &segv, NULL);
        raise(SIGSEGV);
    }
    if (fault_on(hang, gpu)) {
        node_trace(gpu, "%s", kinds[hang].name);
        for (;;)
            pause();
    }
}
