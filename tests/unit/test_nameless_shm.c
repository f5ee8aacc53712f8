/* test_nameless_shm.c - the calls that NCCL makes for shared memory, as the probe answers them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEMPLATE "/dev/shm/nccl-XXXXXX"

enum { OPENED, REFUSED, CANNOT_TRY, NOBODY = 65534 };

static void make_segment(char *path)
{
    int fd = mkstemp(path);
    assert_true(fd >= 0);
    assert_int_equal(write(fd, "data", 4), 4);
    close(fd);
}

static int try_segment(const char *path)
{
    char data[4];
    int fd = open(path, O_RDWR);
    return fd >= 0 && pread(fd, data, 4, 0) == 4 && memcmp(data, "data", 4) == 0 ? OPENED : REFUSED;
}

/* What a child finds, once it has called `change`. */
static int try_as_peer(const char *path, int (*change)(void))
{
    int status;
    pid_t peer = fork();
    if (peer == 0)
        _exit(change && change() != 0 ? CANNOT_TRY : try_segment(path));
    assert_int_equal(waitpid(peer, &status, 0), peer);
    assert_true(WIFEXITED(status));
    if (WEXITSTATUS(status) == CANNOT_TRY)
        skip();
    return WEXITSTATUS(status);
}

static int become_nobody(void)
{
    return geteuid() == NOBODY ? -1 : setuid(NOBODY);
}

static int hide_proc(void)
{
    return chroot("/dev/shm");
}

static void a_segment_has_no_name_and_a_peer_opens_it(void **state)
{
    (void)state;
    char first[] = TEMPLATE, second[] = TEMPLATE;
    struct stat file, folder;
    make_segment(first);
    make_segment(second);
    assert_string_not_equal(first, second);
    assert_int_equal(access(first, F_OK), -1);
    assert_int_equal(fstat(open(first, O_RDWR), &file), 0);
    assert_int_equal(stat("/dev/shm", &folder), 0);
    assert_int_equal(file.st_nlink, 0);
    assert_int_equal(file.st_dev, folder.st_dev);
    assert_int_equal(try_as_peer(first, NULL), OPENED);
    assert_int_equal(unlink(first), 0);
}

static void a_peer_needs_no_proc(void **state)
{
    (void)state;
    char path[] = TEMPLATE;
    make_segment(path);
    assert_int_equal(try_as_peer(path, hide_proc), OPENED);
}

static void another_user_is_refused(void **state)
{
    (void)state;
    char path[] = TEMPLATE;
    make_segment(path);
    assert_int_equal(try_as_peer(path, become_nobody), REFUSED);
}

static void assert_ordinary(char *path)
{
    make_segment(path);
    assert_int_equal(access(path, F_OK), 0);
    assert_int_equal(try_segment(path), OPENED);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(open(path, O_RDWR), -1);
    assert_int_equal(errno, ENOENT);
}

static void other_files_are_ordinary(void **state)
{
    (void)state;
    char path[] = "/dev/shm/ddp-test-XXXXXX";
    struct stat file;
    assert_ordinary(path);
    assert_int_equal(fstat(open(path, O_CREAT | O_EXCL | O_RDWR, 0400), &file), 0);
    unlink(path);
    assert_int_equal(file.st_mode & 0777, 0400);
}

static void without_abstract_sockets_a_segment_is_ordinary(void **state)
{
    (void)state;
    char path[] = TEMPLATE;
    setenv("NCCL_IPC_USE_ABSTRACT_SOCKET", "0", 1);
    assert_ordinary(path);
    unsetenv("NCCL_IPC_USE_ABSTRACT_SOCKET");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_segment_has_no_name_and_a_peer_opens_it),
        cmocka_unit_test(a_peer_needs_no_proc),
        cmocka_unit_test(another_user_is_refused),
        cmocka_unit_test(other_files_are_ordinary),
        cmocka_unit_test(without_abstract_sockets_a_segment_is_ordinary),
    };
    unsetenv("NCCL_IPC_USE_ABSTRACT_SOCKET");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
