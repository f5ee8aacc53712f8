/* test_probe.c - the probe by itself: its protocol, and where it finds NCCL. */
#include "common/base/text.h"
#include "gpu/protocol.h"
#include "tests/gpu/local_step.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define PROBE BUILD_DIR "/gpu/ddp-gpu-probe"
#define STAND_INS BUILD_DIR "/tests/sim/lib"
#define ON_STAND_INS "LD_LIBRARY_PATH=" STAND_INS
#define CALL(probe, ...) call(probe, &(struct probe_request){__VA_ARGS__, .seconds = 120})
#define OPEN_TWO OP_OPEN, .ordinals = (int[]){0, 1}, .ordinal_count = 2, .facts = true

static char folder[] = "/tmp/ddp-probe-XXXXXX"; /* the tests' working directory */

/* `settings` is the whole environment, separated by semicolons. */
static struct probe_client *start(const char *site_nccl, const char *settings)
{
    struct strlist env = {0};
    strlist_add(&env, "NCCL_SOCKET_IFNAME=lo");
    strlist_split(&env, settings, ";");
    struct probe_client *probe =
        probe_client_start(&(struct probe_spec){PROBE, env.items, .nccl_path = site_nccl});
    strlist_clear(&env);
    assert_non_null(probe);
    return probe;
}

/* The reply lasts until the next call. */
static const struct probe_reply *call(struct probe_client *probe,
                                      const struct probe_request *request)
{
    static struct probe_reply reply;
    probe_reply_clear(&reply);
    reply = local_call(probe, request);
    return &reply;
}

static const struct gpu_result *gpu(const struct probe_reply *reply, size_t index)
{
    assert_true(index < reply->gpu_count);
    return &reply->gpus[index];
}

static void assert_mentions(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("\"%s\" lacks \"%s\"", text, words);
}

static void install(const char *from, const char *to)
{
    char *path = must_strdup(to);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        assert_true(mkdir(path, 0700) == 0 || errno == EEXIST);
    }
    free(path);
    struct text contents = {0};
    FILE *in = fopen(from, "r"), *out = fopen(to, "w");
    assert_true(in && out && text_read_fd(fileno(in), 1 << 28, &contents) &&
                text_write_fd(fileno(out), contents.data, contents.length) &&
                fchmod(fileno(out), 0700) == 0);
    fclose(in);
    fclose(out);
    free(contents.data);
}

static void gpus_are_listed_in_cudas_order(void **state)
{
    (void)state;
    struct probe_client *probe = start("", ON_STAND_INS ";CUDA_VISIBLE_DEVICES=3,1");
    const struct gpu_listing *listing = &CALL(probe, OP_LIST)->listing;
    assert_int_equal(listing->count, 2);
    assert_string_equal(listing->gpus[0].pci, "0000:4a:00.0");
    assert_string_equal(listing->gpus[1].pci, "0000:2a:00.0");
    assert_mentions(listing->gpus[0].uuid, "GPU-03");
    assert_true(local_gpus_are_simulated(listing));
    assert_true(probe_client_stop(probe));
}

static void without_a_driver_every_request_says_so(void **state)
{
    (void)state;
    install("/dev/null", "no-driver/libcuda.so.1");
    struct probe_client *probe = start("", "LD_LIBRARY_PATH=no-driver");
    assert_mentions(CALL(probe, OP_LIST)->listing.error, "no CUDA driver");
    const struct gpu_result *result = gpu(CALL(probe, OPEN_TWO), 1);
    if (result->status != GPU_SKIPPED) { /* as on a machine with another vendor's GPUs */
        assert_int_equal(result->cause, CAUSE_NO_LIBRARY);
        assert_mentions(result->text, "no CUDA driver");
    }
    probe_client_stop(probe);
}

static void the_real_nccl_gives_ids_and_writes_no_log(void **state)
{
    (void)state;
    const char *path = getenv("LD_LIBRARY_PATH");
    char *settings = must_format("NCCL_DEBUG_FILE=real.log;LD_LIBRARY_PATH=%s", path ? path : "");
    struct probe_client *probe = start("", settings);
    free(settings);
    const struct probe_reply *reply = CALL(probe, OP_ID);
    if (strstr(reply->error, "there is no libnccl")) {
        probe_client_stop(probe);
        skip();
    }
    assert_string_equal(reply->error, "");
    char *first = must_strdup(reply->ids->hex);
    assert_int_equal(strlen(first), 256);
    assert_string_not_equal(CALL(probe, OP_ID)->ids->hex, first);
    assert_int_equal(access("real.log", F_OK), -1);
    free(first);
    probe_client_stop(probe);
}

static void nccl_is_sought_in_order(void **state)
{
    (void)state;
    static const char *const copies[] = {
        "site/libnccl.so.2",
        "v[1]/lib/python3.11/site-packages/nvidia/nccl/lib/libnccl.so.2",
        "conda/lib/libnccl.so.2",
        "py/lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2",
    };
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        install(STAND_INS "/libnccl.so.2", copies[i]);
    install("/dev/null", "py/bin/python");
    install("/dev/null", "broken/libnccl.so.2");
    install(STAND_INS "/libcuda.so.1", "driver/libcuda.so.1");

    static const struct {
        const char *site, *search, *venv, *conda, *python, *found, *passed_over;
    } cases[] = {
        {"site", STAND_INS, "v[1]", "conda", "py", "/site/", NULL},
        {"site/libnccl.so.2", STAND_INS, "v[1]", "conda", "py", "/site/", NULL},
        {"missing/libnccl.so.2", STAND_INS, "v[1]", "conda", "py", "/sim/lib/", "missing/"},
        {"", "broken:" STAND_INS, "v[1]", "conda", "py", "/sim/lib/", "broken/"},
        {"", "broken", "v[1]", "conda", "py", "/v[1]/", "broken/"},
        {"", "none", "v[1]", "conda", "py", "/v[1]/", NULL},
        {"", "none", "none", "conda", "py", "/conda/", NULL},
        {"", "none", "none", "none", "py", "/py/", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *settings = must_format(
            "LD_LIBRARY_PATH=%s:driver;VIRTUAL_ENV=%s/%s;CONDA_PREFIX=%s/%s;PATH=%s/%s/bin",
            cases[i].search, folder, cases[i].venv, folder, cases[i].conda, folder,
            cases[i].python);
        struct probe_client *probe = start(cases[i].site, settings);
        const struct nccl_facts *nccl = &CALL(probe, OPEN_TWO)->nccl;
        assert_mentions(nccl->path, cases[i].found);
        assert_mentions(nccl->version, "2.");
        if (cases[i].passed_over)
            assert_mentions(nccl->passed_over, cases[i].passed_over);
        else
            assert_string_equal(nccl->passed_over, "");
        probe_client_stop(probe);
        free(settings);
    }
}

/* A new string: the NCCL that the loader's cache lists first, or "". */
static char *system_nccl(void)
{
    char line[PATH_MAX] = "";
    /* NOLINTNEXTLINE(cert-env33-c): the command is fixed. */
    FILE *list = popen("/sbin/ldconfig -p | sed -n 's/.*libnccl.so.2 .*=> //p'", "r");
    assert_non_null(list);
    if (fgets(line, sizeof(line), list))
        line[strcspn(line, "\n")] = '\0';
    pclose(list);
    return *line ? realpath(line, NULL) : must_strdup("");
}

static void the_systems_nccl_is_found_behind_a_broken_one(void **state)
{
    (void)state;
    install("/dev/null", "broken/libnccl.so.2");
    struct probe_client *probe = start("", "LD_LIBRARY_PATH=broken");
    const struct nccl_facts *nccl = &CALL(probe, OP_NCCL_LOAD)->nccl;
    char *expected = system_nccl();
    assert_string_equal(nccl->path, expected);
    assert_mentions(nccl->passed_over, "broken/libnccl.so.2 does not load");
    free(expected);
    probe_client_stop(probe);
}

static void several_ids_make_one_communicator(void **state)
{
    (void)state;
    struct probe_client *probe =
        start("", ON_STAND_INS ";DDP_SIM_FAULTS=network=IB;NCCL_DEBUG_FILE=user.log");
    CALL(probe, OPEN_TWO);
    struct strlist ids = {0};
    for (size_t i = 0; i < 2; i++)
        strlist_add(&ids, CALL(probe, OP_ID)->ids->hex);
    assert_false(CALL(probe, OP_NCCL_INIT, .ids = ids, .size = 2)->sockets);
    const struct probe_reply *reply = CALL(probe, OP_NCCL_ALLREDUCE, .bytes = 4096);
    for (size_t i = 0; i < 2; i++)
        assert_true(gpu(reply, i)->status == GPU_DONE && !gpu(reply, i)->wrong);
    assert_int_equal(access("user.log", F_OK), -1);
    strlist_clear(&ids);
    probe_client_stop(probe);
}

static void bad_requests_get_errors_and_do_no_harm(void **state)
{
    (void)state;
    struct probe_client *probe = start("", ON_STAND_INS);
    assert_true(text_write_fd(probe_client_fd(probe), "[1]\n", 4));
    assert_mentions(call(probe, NULL)->error, "unknown request");
    assert_mentions(CALL(probe, OP_PEER_FILL)->error, "no GPU is open");
    assert_mentions(CALL(probe, OP_OPEN)->error, "too few");
    CALL(probe, OPEN_TWO);
    assert_mentions(CALL(probe, OPEN_TWO)->error, "open already");
    struct strlist ids = {0};
    strlist_add(&ids, "beef");
    const struct {
        struct probe_request request;
        const char *words;
    } cases[] = {
        {{OP_PEER_FILL, 120, .bytes = 4096}, "no such group"},
        {{OP_NCCL_ALLREDUCE, 120, .bytes = 2000000000}, "do not fit"},
        {{OP_NCCL_ALLREDUCE, 120, .bytes = 4096}, "no communicator"},
        {{OP_NCCL_INIT, 120, .ids = ids, .size = 2}, "malformed NCCL ID"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct gpu_result *result = gpu(call(probe, &cases[i].request), 0);
        assert_int_equal(result->status, GPU_FAILED);
        assert_mentions(result->text, cases[i].words);
    }

    strlist_addf(&ids, "%*s", PROBE_MAX_MESSAGE, "");
    const struct probe_reply *reply = CALL(probe, OP_LIST, .ids = ids);
    assert_int_equal(reply->listing.count, 0);
    assert_int_equal(reply->outcome, PROBE_CRASHED);
    strlist_clear(&ids);
    assert_true(probe_client_stop(probe));
}

static void a_probe_that_misbehaves_is_described(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"echo nonsense >&3; read -r line <&3", "malformed reply"},
        {"while printf %01000d 0 >&3; do :; done", "malformed reply"},
        {"echo no libjansson >&2; exit 127", "could not start: no libjansson"},
        {"exit 3", "exited with status 3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FILE *script = fopen("probe.sh", "w");
        assert_non_null(script);
        fprintf(script, "#!/bin/sh\nread -r line <&3\n%s\n", cases[i][0]);
        fchmod(fileno(script), 0700);
        fclose(script);
        struct probe_client *probe =
            probe_client_start(&(struct probe_spec){"./probe.sh", .env = environ});
        const struct probe_reply *reply = CALL(probe, OP_NONE);
        assert_mentions(reply->error, cases[i][1]);
        assert_int_equal(reply->outcome,
                         strstr(cases[i][0], "exit 127") ? PROBE_NOT_STARTED : PROBE_CRASHED);
        assert_true(probe_client_stop(probe));
    }
}

static void a_probe_that_cannot_start_fails_no_job(void **state)
{
    (void)state;
    struct local_step step = {"./missing", 2, 1, 1, .timeout = 120};
    local_step_run(&step);
    assert_int_equal(step.findings.count, 1);
    assert_string_equal(step.findings.items[0]->kind, "probe_absent");
    for (int level = LEVEL_GPU; level < LEVEL_COUNT; level++)
        assert_int_equal(step.results[level].status, CHECK_SKIPPED);
    local_step_clear(&step);
}

static int enter_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gpus_are_listed_in_cudas_order),
        cmocka_unit_test(without_a_driver_every_request_says_so),
        cmocka_unit_test(the_real_nccl_gives_ids_and_writes_no_log),
        cmocka_unit_test(nccl_is_sought_in_order),
        cmocka_unit_test(the_systems_nccl_is_found_behind_a_broken_one),
        cmocka_unit_test(several_ids_make_one_communicator),
        cmocka_unit_test(bad_requests_get_errors_and_do_no_harm),
        cmocka_unit_test(a_probe_that_misbehaves_is_described),
        cmocka_unit_test(a_probe_that_cannot_start_fails_no_job),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
