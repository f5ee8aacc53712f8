/* test_probe.c - the probe by itself: its protocol, and where it finds NCCL. */
#include "common/text.h"
#include "probe/protocol.h"
#include "wire/json.h"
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

#define PROBE BUILD_DIR "/probe/ddp-gpu-probe"
#define STAND_INS BUILD_DIR "/tests/sim/lib"
#define ON_STAND_INS "LD_LIBRARY_PATH=" STAND_INS
#define OPEN_TWO "{'op':'open','ordinals':[0,1],'seconds':120,'node_facts':true}"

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

/* The request is JSON with single quotes. The reply lasts until the next call. */
static const json_t *call(struct probe_client *probe, const char *format, ...) PRINTF_LIKE(2, 3);

static const json_t *call(struct probe_client *probe, const char *format, ...)
{
    static json_t *reply;
    va_list args;
    va_start(args, format);
    char *text = must_vformat(format, args);
    va_end(args);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *request = json_loads(text, 0, NULL);
    assert_non_null(request);
    json_decref(reply);
    reply = local_call(probe, request);
    json_decref(request);
    free(text);
    return reply;
}

static const json_t *gpu(const json_t *reply, size_t index)
{
    return json_array_get(json_object_get(reply, "gpus"), index);
}

static void assert_mentions(const json_t *object, const char *key, const char *words)
{
    if (!strstr(json_text(object, key), words))
        fail_msg("%s is \"%s\", without \"%s\"", key, json_text(object, key), words);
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
    const json_t *reply = call(probe, "{'op':'list'}");
    assert_int_equal(json_array_size(json_object_get(reply, "gpus")), 2);
    assert_string_equal(json_text(gpu(reply, 0), "pci"), "0000:4a:00.0");
    assert_string_equal(json_text(gpu(reply, 1), "pci"), "0000:2a:00.0");
    assert_mentions(gpu(reply, 0), "uuid", "GPU-03");
    assert_true(local_gpus_are_simulated(reply));
    assert_true(probe_client_stop(probe));
}

static void without_a_driver_every_request_says_so(void **state)
{
    (void)state;
    install("/dev/null", "no-driver/libcuda.so.1");
    struct probe_client *probe = start("", "LD_LIBRARY_PATH=no-driver");
    assert_mentions(call(probe, "{'op':'list'}"), "error", "no CUDA driver");
    assert_mentions(call(probe, "{'op':'id','if_driver':true}"), "error", "no CUDA driver");
    const json_t *reply = call(probe, OPEN_TWO);
    if (!json_object_get(reply, "skip")) /* on a machine with another vendor's GPUs */
        assert_mentions(reply, "driver_error", "no CUDA driver");
    probe_client_stop(probe);
}

static void the_real_nccl_gives_ids_and_writes_no_log(void **state)
{
    (void)state;
    const char *path = getenv("LD_LIBRARY_PATH");
    char *settings = must_format("NCCL_DEBUG_FILE=real.log;LD_LIBRARY_PATH=%s", path ? path : "");
    struct probe_client *probe = start("", settings);
    free(settings);
    const json_t *reply = call(probe, "{'op':'id'}");
    if (strstr(json_text(reply, "error"), "there is no libnccl")) {
        probe_client_stop(probe);
        skip();
    }
    assert_string_equal(json_text(reply, "error"), "");
    char *first = must_strdup(json_text(reply, "id"));
    assert_int_equal(strlen(first), 256);
    assert_string_not_equal(json_text(call(probe, "{'op':'id'}"), "id"), first);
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
        const json_t *nccl = json_object_get(call(probe, OPEN_TWO), "nccl");
        assert_mentions(nccl, "path", cases[i].found);
        assert_mentions(nccl, "version", "2.");
        if (cases[i].passed_over)
            assert_mentions(nccl, "passed_over", cases[i].passed_over);
        else
            assert_null(json_object_get(nccl, "passed_over"));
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
    const json_t *nccl = json_object_get(call(probe, "{'op':'nccl_load'}"), "nccl");
    char *expected = system_nccl();
    assert_string_equal(json_text(nccl, "path"), expected);
    assert_mentions(nccl, "passed_over", "broken/libnccl.so.2 does not load");
    free(expected);
    probe_client_stop(probe);
}

static void several_ids_make_one_communicator(void **state)
{
    (void)state;
    struct probe_client *probe =
        start("", ON_STAND_INS ";DDP_SIM_FAULTS=network=IB;NCCL_DEBUG_FILE=user.log");
    call(probe, OPEN_TWO);
    char *first = must_strdup(json_text(call(probe, "{'op':'id'}"), "id"));
    const char *second = json_text(call(probe, "{'op':'id'}"), "id");
    const json_t *reply =
        call(probe, "{'op':'nccl_init','ids':['%s','%s'],'size':2,'seconds':120}", first, second);
    assert_false(json_flag(reply, "sockets"));
    reply = call(probe, "{'op':'nccl_allreduce','bytes':4096,'seconds':120}");
    for (size_t i = 0; i < 2; i++)
        assert_true(json_flag(gpu(reply, i), "ok") && !json_object_get(gpu(reply, i), "wrong"));
    assert_int_equal(access("user.log", F_OK), -1);
    free(first);
    probe_client_stop(probe);
}

static void bad_requests_get_errors_and_do_no_harm(void **state)
{
    (void)state;
    struct probe_client *probe = start("", ON_STAND_INS);
    assert_mentions(call(probe, "[1]"), "error", "unknown request");
    assert_mentions(call(probe, "{'op':'peer_fill'}"), "error", "no GPU is open");
    assert_mentions(call(probe, "{'op':'open'}"), "error", "too few");
    call(probe, OPEN_TWO);
    assert_mentions(call(probe, OPEN_TWO), "error", "open already");
    static const char *const cases[][2] = {
        {"'op':'peer_fill','bytes':4096", "no such group"},
        {"'op':'nccl_allreduce','bytes':2000000000", "do not fit"},
        {"'op':'nccl_allreduce','bytes':4096", "no communicator"},
        {"'op':'nccl_init','size':2,'ids':['beef']", "malformed NCCL ID"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_mentions(gpu(call(probe, "{%s,'seconds':120}", cases[i][0]), 0), "error",
                        cases[i][1]);

    const json_t *reply = call(probe, "{'op':'list','padding':'%*s'}", PROBE_MAX_MESSAGE, "");
    assert_null(json_object_get(reply, "gpus"));
    assert_non_null(json_object_get(reply, "error"));
    assert_true(probe_client_stop(probe));
}

static void a_probe_that_misbehaves_is_described(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"echo nonsense >&3; read -r line <&3", "malformed reply"},
        {"while printf %01000d 0 >&3; do :; done", "malformed reply"},
        {"echo no libjansson >&2; exit 127", PROBE_COULD_NOT_START ": no libjansson"},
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
        assert_mentions(call(probe, "{}"), "error", cases[i][1]);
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
