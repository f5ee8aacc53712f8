/* counters.c - keeps gcov's counters in a shared file. "scripts/test coverage" links it into all.
 *
 * gcov saves its counters in exit(), into the build folder. Most of our processes end by _exit(),
 * exec or SIGKILL, as a user who cannot write there. So all processes of one binary count straight
 * into one file, named by its build ID, and save nothing. Afterwards the binary is started with
 * that ID in DDP_COVERAGE_DUMP, and then only turns the file into gcov's own. */
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef COVERAGE_FOLDER
#define COVERAGE_FOLDER "."
#endif
#define HIDDEN __attribute__((visibility("hidden")))

enum { ID_BYTES = 20 };

extern char coverage_start[] HIDDEN, coverage_end[] HIDDEN;
extern const char elf_image[] __asm__("__ehdr_start") HIDDEN;
void gcov_dump(void) __asm__("__gcov_dump");
void save_nothing(void) __asm__("__wrap___gcov_exit") HIDDEN;

void save_nothing(void)
{
}

static const unsigned char *find_build_id(void)
{
    const ElfW(Ehdr) *header = (const void *)elf_image;
    const ElfW(Phdr) *segments = (const void *)(elf_image + header->e_phoff);
    for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum; segment++) {
        const char *at = elf_image + segment->p_offset, *end = at + segment->p_filesz;
        while (segment->p_type == PT_NOTE && at < end) {
            const ElfW(Nhdr) *note = (const void *)at;
            at += sizeof(*note) + (note->n_namesz + 3) / 4 * 4UL;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz == ID_BYTES)
                return (const unsigned char *)at;
            at += (note->n_descsz + 3) / 4 * 4UL;
        }
    }
    abort();
}

/* Without the folder, the process counts for itself alone. */
static void share_counters(const char *id)
{
    char path[sizeof(COVERAGE_FOLDER "/") + 2UL * ID_BYTES];
    size_t size = (size_t)(coverage_end - coverage_start);
    struct stat status;
    snprintf(path, sizeof(path), COVERAGE_FOLDER "/%s", id);
    int file = size ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return;
    fchmod(file, 0666);
    if (fstat(file, &status) == 0 && (status.st_size > 0 || ftruncate(file, (off_t)size) == 0) &&
        mmap(coverage_start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
            MAP_FAILED)
        abort();
    close(file);
}

/* The first priority after gcov's own. */
__attribute__((constructor(101))) static void start(void)
{
    const unsigned char *bytes = find_build_id();
    const char *wanted = getenv("DDP_COVERAGE_DUMP");
    char id[2 * ID_BYTES + 1];
    for (size_t i = 0; i < ID_BYTES; i++)
        snprintf(id + 2 * i, 3, "%02x", bytes[i]);
    share_counters(id);
    if (wanted && strcmp(wanted, id) == 0) {
        gcov_dump();
        _exit(0);
    }
}
