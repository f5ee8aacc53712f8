/* arguments.c - ddp-run's command line, and the variables that stand for its options. */
#include "common/base/status.h"
#include "common/findings/kinds.h"
#include "common/launch/request.h"
#include "tools/run/arguments.h"
#include "tools/run/complain.h"
#include "tools/run/shared_key.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SEE_HELP "see ddp-run --help"
#define DEFAULT_GRACE 10
#define LONGEST_GRACE 86400

/* Under this prefix sbatch and salloc hand the plugin's flags to the job. */
#define JOB_FLAG_PREFIX "SLURM_SPANK__SLURM_SPANK_OPTION_ddp_"

enum {
    FLAG_NODES = 256,
    FLAG_NODE_RANK,
    FLAG_MASTER,
    FLAG_KEY_FILE,
    FLAG_GRACE,
    FLAG_VERSION,
    FLAG_SHARED, /* plus an enum option_id */
};

static const struct option flags[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"label", no_argument, NULL, 'l'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, FLAG_VERSION},
    {"grace", required_argument, NULL, FLAG_GRACE},
    {"nodes", required_argument, NULL, FLAG_NODES},
    {"node-rank", required_argument, NULL, FLAG_NODE_RANK},
    {"master", required_argument, NULL, FLAG_MASTER},
    {"key-file", required_argument, NULL, FLAG_KEY_FILE},
    {"check", required_argument, NULL, FLAG_SHARED + OPTION_CHECK},
    {"bind", required_argument, NULL, FLAG_SHARED + OPTION_BIND},
    {"env", required_argument, NULL, FLAG_SHARED + OPTION_ENV},
    {"on-fail", required_argument, NULL, FLAG_SHARED + OPTION_ON_FAIL},
    {"timeout", required_argument, NULL, FLAG_SHARED + OPTION_TIMEOUT},
    {"report", required_argument, NULL, FLAG_SHARED + OPTION_REPORT},
    {"explain", optional_argument, NULL, FLAG_SHARED + OPTION_EXPLAIN},
    {"debug", required_argument, NULL, FLAG_SHARED + OPTION_DEBUG},
    {"ignore", required_argument, NULL, FLAG_SHARED + OPTION_IGNORE},
    {"watch", required_argument, NULL, FLAG_SHARED + OPTION_WATCH},
    {"fatal", required_argument, NULL, FLAG_SHARED + OPTION_FATAL},
    {"ports", required_argument, NULL, FLAG_SHARED + OPTION_PORTS},
    {"interface", required_argument, NULL, FLAG_SHARED + OPTION_INTERFACE},
    {"nccl", required_argument, NULL, FLAG_SHARED + OPTION_NCCL},
    {"min-busbw", required_argument, NULL, FLAG_SHARED + OPTION_MIN_BUSBW},
    {0},
};

static const char help[] =
    "Usage: ddp-run [-n N] [OPTION]... PROGRAM [ARGUMENT]...\n"
    "Start one rank of PROGRAM per GPU, with RANK, WORLD_SIZE, MASTER_ADDR and the\n"
    "rest set, each next to its GPU, once a verified all-reduce has passed.\n"
    "\n"
    "  -n, --ranks=N          ranks on this machine (one per visible GPU, or else 1)\n"
    "  -l, --label            start each line of output with its rank\n"
    "      --grace=SECONDS    from a rank's failure to SIGTERM for the others (60),\n"
    "                         and from there to SIGKILL (10)\n"
    "\n"
    "As in the Slurm plugin, with variables SLURM_DDP_CHECK and so on; default first:\n"
    "      --check=auto|off|host|full      what to check\n"
    "      --bind=auto|single|none         single: each rank sees only its own GPU\n"
    "      --env=auto|ranks|node|torchrun|none  which variables to set\n"
    "      --on-fail=abort|warn|requeue    what follows a failed check\n"
    "      --watch=on|off                  watch the ranks and GPUs while they run\n"
    "      --timeout=[PHASE:]SECONDS,...   how long to wait for machines, a stalled\n"
    "                         link and the GPUs (arrival:600,link:5,gpu:180)\n"
    "      --ignore=KIND,...  do not print these warnings\n"
    "      --fatal=KIND,...   make these warnings errors\n"
    "      --report=FILE      write a JSON report, on machine 0\n"
    "      --explain          print each rank's placement and variables\n"
    "      --debug=off|on     log what each process does and waits for\n"
    "      --nccl=PATH        the libnccl.so.2 to check with\n"
    "\n"
    "Several machines, without Slurm; run it on each:\n"
    "      --nodes=N          how many machines\n"
    "      --node-rank=I      which one this is, from 0\n"
    "      --master=HOST[:PORT]  machine 0, and its port (the first of --ports)\n"
    "      --key-file=FILE    a secret that all share; or set " SHARED_KEY_VARIABLE "\n"
    "      --ports=FIRST-LAST TCP ports that are open between them (25000-29399)\n"
    "      --interface=NAMES  the network interfaces to use\n"
    "      --min-busbw=GBPS   fail below that many GB/s between machines\n"
    "\n"
    "  -h, --help             print this\n"
    "      --version          print the version\n"
    "\n"
    "Exit status: that of the first rank to fail; 75 if a machine, GPU or link failed;\n"
    "78 if the request cannot work; 126 or 127 if PROGRAM cannot be run or found.\n"
    "See ddp-run(1).\n";

static _Noreturn void print_and_exit(const char *text)
{
    exit(text_write_fd(STDOUT_FILENO, text, strlen(text)) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static long read_number(const char *flag, const char *value, long least, long most)
{
    long number;
    if (!text_to_long(value, least, most, &number))
        complain(STATUS_REFUSED, NULL, "%s%.80s is not valid: write a number from %ld to %ld", flag,
                 value, least, most);
    return number;
}

static void set_option(struct options *options, enum option_id id, const char *value,
                       const char *label)
{
    char error[OPTION_ERROR_SIZE];
    if (!options_set(options, id, value, label, error) || !kinds_confirm(options, id, label, error))
        complain(STATUS_REFUSED, NULL, "%s", error);
}

/* HOST, HOST:PORT, an IPv6 address, or one in brackets with or without a port. */
static void read_master(struct arguments *arguments, const char *value)
{
    bool bracketed = *value == '[';
    const char *host = value + bracketed, *colon = strchr(value, ':');
    bool bare_ipv6 = !bracketed && colon != strrchr(value, ':');
    size_t length = strcspn(host, bracketed ? "]" : bare_ipv6 ? "" : ":");
    bool closed = !bracketed || host[length] == ']';
    const char *rest = host + length + (bracketed && closed);
    arguments->master_port = 0;
    if (length == 0 || length > 255 || !closed ||
        (*rest && !text_to_long(text_after(rest, ":"), 1, 65535, &arguments->master_port)))
        complain(STATUS_REFUSED, NULL,
                 "--master=%.80s is not valid: write HOST, HOST:PORT or [IPV6]:PORT", value);
    free(arguments->master_host);
    arguments->master_host = must_format("%.*s", (int)length, host);
}

static void read_shared_flag(struct arguments *arguments, const struct option *flag)
{
    enum option_id id = (enum option_id)(flag->val - FLAG_SHARED);
    char label[32];
    snprintf(label, sizeof(label), "--%s", flag->name);
    set_option(&arguments->options, id, optarg, label);
    if (id != OPTION_BIND && id != OPTION_EXPLAIN && id != OPTION_IGNORE && id != OPTION_WATCH &&
        id != OPTION_DEBUG)
        arguments->check_flag = flag->name;
}

/* `word` is the argument that holds the flag. */
static void read_flag(struct arguments *arguments, int flag, int index, const char *word)
{
    switch (flag) {
    case 'n':
        arguments->ranks = read_number("-n ", optarg, 1, REQUEST_MAX_LOCAL_TASKS);
        break;
    case 'l':
        arguments->label = true;
        break;
    case FLAG_GRACE:
        arguments->grace = read_number("--grace=", optarg, 0, LONGEST_GRACE);
        set_option(&arguments->options, OPTION_GRACE, optarg, "--grace");
        break;
    case FLAG_NODES:
        arguments->nodes = read_number("--nodes=", optarg, 1, REQUEST_MAX_NODES);
        break;
    case FLAG_NODE_RANK:
        arguments->node_rank = read_number("--node-rank=", optarg, 0, REQUEST_MAX_NODES - 1);
        break;
    case FLAG_MASTER:
        read_master(arguments, optarg);
        break;
    case FLAG_KEY_FILE:
        /* getopt takes --key for an abbreviation, and its value would be the key itself. */
        if (!text_after(word, "--key-"))
            complain(STATUS_REFUSED, "use --key-file=FILE, or set " SHARED_KEY_VARIABLE,
                     "the key cannot be an argument, which any user of the machine can read");
        arguments->key_file = must_strdup(optarg);
        break;
    case 'h':
        print_and_exit(help);
    case FLAG_VERSION:
        print_and_exit("ddp-run (" PACKAGE ") " PACKAGE_VERSION "\n");
    case ':':
        complain(STATUS_REFUSED, SEE_HELP, "%.80s needs a value", word);
    case '?':
        complain(STATUS_REFUSED, SEE_HELP, "%.80s is not an option of ddp-run", word);
    default:
        read_shared_flag(arguments, &flags[index]);
    }
}

/* A flag wins over the step's setting, that over the variable, and that over the job's flag. */
static void read_variables(struct options *options)
{
    const char *step_bind = getenv("DDP_STEP_BIND"), *step_grace = getenv("DDP_STEP_GRACE");
    if (step_grace && !*options->text[OPTION_GRACE])
        set_option(options, OPTION_GRACE, step_grace, "DDP_STEP_GRACE");
    if (step_bind && !*options->text[OPTION_BIND])
        set_option(options, OPTION_BIND, step_bind, "DDP_STEP_BIND");
    for (enum option_id id = OPTION_DDP + 1; id < USER_OPTION_COUNT; id++) {
        if (id == OPTION_SPARES || id == OPTION_RESTARTS || id == OPTION_HANG ||
            id == OPTION_POSTMORTEM)
            continue; /* srun's alone */
        const struct option_names *names = option_names(id);
        char job_flag[96];
        snprintf(job_flag, sizeof(job_flag), JOB_FLAG_PREFIX "%s", names->flag);
        for (char *dash; (dash = strchr(job_flag, '-'));)
            *dash = '_';
        const char *variable = getenv(names->variable), *of_job = getenv(job_flag);
        if (!*options->text[id] && variable && *variable)
            set_option(options, id, variable, names->variable);
        if (!*options->text[id] && of_job)
            set_option(options, id, of_job, job_flag);
        if (id == OPTION_TIMEOUT) {
            options_inherit_timeouts(options, variable);
            options_inherit_timeouts(options, of_job);
        }
    }
}

static void settle_machines(struct arguments *arguments)
{
    static const char cure[] = "run ddp-run --nodes=N --node-rank=I --master=HOST --key-file=FILE "
                               "on each machine, with I from 0";
    if (arguments->nodes == 0 && (arguments->node_rank >= 0 || arguments->master_host))
        complain(STATUS_REFUSED, cure, "--nodes is missing");
    if (arguments->nodes > 1 && (arguments->node_rank < 0 || !arguments->master_host))
        complain(STATUS_REFUSED, cure, "%s is missing",
                 arguments->master_host ? "--node-rank" : "--master");
    if (arguments->nodes == 0)
        arguments->nodes = 1;
    if (arguments->node_rank >= arguments->nodes)
        complain(STATUS_REFUSED, NULL, "--node-rank=%ld is not valid: write 0 to %ld",
                 arguments->node_rank, arguments->nodes - 1);
    if (arguments->master_port == 0)
        arguments->master_port = arguments->options.ports.first;
}

void arguments_read(struct arguments *arguments, int argc, char **argv)
{
    *arguments = (struct arguments){.node_rank = -1, .grace = DEFAULT_GRACE};
    options_init(&arguments->options);
    for (;;) {
        const char *word = argv[optind];
        int index = 0, flag = getopt_long(argc, argv, "+:n:lh", flags, &index);
        if (flag < 0)
            break;
        read_flag(arguments, flag, index, word);
    }
    read_variables(&arguments->options);
    settle_machines(arguments);
    if (optind >= argc)
        complain(STATUS_REFUSED, "for example: ddp-run python train.py; " SEE_HELP,
                 "no program to run");
    for (int i = optind; i < argc; i++)
        strlist_add(&arguments->program, argv[i]);
}
