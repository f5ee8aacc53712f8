/* test_process.c - starting a child, with and without a copy of the parent's memory. */
#include "common/base/process.h"
#include "tests/unit/table.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE 30

static pid_t start(char *const *argv, int exec_seconds)
{
    return process_start(&(struct process_spec){
        .argv = argv,
        .env = environ,
        .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL, PROCESS_DEV_NULL},
        .fd_count = 3,
        .exec_seconds = exec_seconds,
    });
}

static int status_of(pid_t pid)
{
    int status = 0;
    assert_true(pid > 0);
    assert_true(process_wait(pid, PATIENCE, &status));
    return status;
}

static void a_failed_exec_gives_its_error(void **state)
{
    (void)state;
    for (int exec_seconds = 0; exec_seconds <= PATIENCE; exec_seconds += PATIENCE) {
        assert_int_equal(start((char *const[]){"/no/such/program", NULL}, exec_seconds), -1);
        assert_int_equal(errno, ENOENT);
    }
}

static void no_signal_stays_blocked(void **state)
{
    (void)state;
    char *const argv[] = {"/bin/sh", "-c", "kill -USR1 $$", NULL};
    for (int exec_seconds = 0; exec_seconds <= PATIENCE; exec_seconds += PATIENCE) {
        assert_int_equal(WTERMSIG(status_of(start(argv, exec_seconds))), SIGUSR1);
        sigset_t own;
        sigprocmask(SIG_BLOCK, NULL, &own);
        assert_false(sigismember(&own, SIGUSR1));
    }
}

static void the_deadline_ends_with_the_exec(void **state)
{
    (void)state;
    int status = status_of(start((char *const[]){"/bin/sh", "-c", "sleep 3; exit 7", NULL}, 2));
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 7);
}

/* Opening a leased file blocks, as it would on a dead file system. */
static void an_exec_that_hangs_is_killed(void **state)
{
    (void)state;
    char path[] = "/tmp/ddp-test-process.XXXXXX";
    close(mkstemp(path));
    chmod(path, 0700);
    int holder = open(path, O_RDONLY | O_CLOEXEC);
    signal(SIGIO, SIG_IGN);
    bool possible = access(path, X_OK) == 0 && fcntl(holder, F_SETLEASE, F_WRLCK) == 0;
    pid_t pid = possible ? start((char *const[]){path, NULL}, 1) : -1;
    close(holder);
    unlink(path);
    if (!possible)
        skip();
    assert_int_equal(WTERMSIG(status_of(pid)), SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_exec_gives_its_error),
        cmocka_unit_test(no_signal_stays_blocked),
        cmocka_unit_test(the_deadline_ends_with_the_exec),
        cmocka_unit_test(an_exec_that_hangs_is_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
