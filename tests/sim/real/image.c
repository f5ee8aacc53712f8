/* image.c - look into a loaded x86-64 library by its file's symbol table, and divert its calls.
 *
 * Only this process's copy in memory changes. The loader has accepted the file, so it is trusted.
 */
#include "tests/sim/node.h"
#include "tests/sim/real/image.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct symbols {
    const Elf64_Sym *entries;
    size_t count;
    const char *names;
};

static const Elf64_Shdr *sections_of(const struct image *image, size_t *count)
{
    const Elf64_Ehdr *header = (const void *)image->file;

    *count = header->e_shnum;
    return (const void *)(image->file + header->e_shoff);
}

static struct symbols symbols_of(const struct image *image, Elf64_Word type)
{
    size_t count;
    const Elf64_Shdr *sections = sections_of(image, &count);

    for (size_t i = 0; i < count; i++)
        if (sections[i].sh_type == type)
            return (struct symbols){(const void *)(image->file + sections[i].sh_offset),
                                    sections[i].sh_size / sizeof(Elf64_Sym),
                                    image->file + sections[sections[i].sh_link].sh_offset};
    node_die("the real libnccl has no symbol table: take one from NVIDIA's Python wheels");
}

static bool is_function(const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

/* The pages stay writable. */
static void overwrite(char *place, const void *bytes, size_t length, int protection)
{
    size_t offset = (uintptr_t)place % (size_t)getpagesize();

    if (mprotect(place - offset, offset + length, protection | PROT_READ | PROT_WRITE) != 0)
        node_die("cannot change the real libnccl in memory: %s", strerror(errno));
    memcpy(place, bytes, length);
}

struct image image_load(const char *path)
{
    struct image image = {.handle = dlopen(path, RTLD_NOW)};
    struct link_map *map;

    if (!image.handle || dlinfo(image.handle, RTLD_DI_LINKMAP, &map) != 0)
        node_die("%s", dlerror());
    int fd = open(map->l_name, O_RDONLY | O_CLOEXEC);

    image.base = (char *)map->l_addr;
    image.file =
        fd < 0 ? MAP_FAILED : mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
    if (image.file == MAP_FAILED)
        node_die("%s: %s", path, strerror(errno));
    close(fd);
    return image;
}

void *image_find(const struct image *image, const char *name)
{
    struct symbols symbols = symbols_of(image, SHT_SYMTAB);

    for (const Elf64_Sym *at = symbols.entries; at < symbols.entries + symbols.count; at++)
        if (is_function(at) && strcmp(symbols.names + at->st_name, name) == 0)
            return image->base + at->st_value;
    return NULL;
}

void image_divert_functions(const struct image *image, void *(*choose)(const char *name))
{
    struct symbols symbols = symbols_of(image, SHT_SYMTAB);
    /* movabs $TARGET, %rax; jmp *%rax. A function too short for that does nothing but return. */
    unsigned char jump[] = {0x48, 0xb8, [10] = 0xff, 0xe0};

    for (const Elf64_Sym *at = symbols.entries; at < symbols.entries + symbols.count; at++) {
        bool fits = is_function(at) && at->st_size >= sizeof(jump);
        void *target = fits ? choose(symbols.names + at->st_name) : NULL;

        if (target) {
            memcpy(jump + 2, &target, sizeof(target));
            overwrite(image->base + at->st_value, jump, sizeof(jump), PROT_EXEC);
        }
    }
}

void image_divert_import(const struct image *image, const char *name, void *replacement)
{
    struct symbols symbols = symbols_of(image, SHT_DYNSYM);
    size_t count;
    const Elf64_Shdr *sections = sections_of(image, &count);

    for (const Elf64_Shdr *section = sections; section < sections + count; section++) {
        const Elf64_Rela *entries = (const void *)(image->file + section->sh_offset);
        size_t length = section->sh_type == SHT_RELA ? section->sh_size / sizeof(*entries) : 0;

        for (const Elf64_Rela *at = entries; at < entries + length; at++)
            if (ELF64_R_TYPE(at->r_info) == R_X86_64_JUMP_SLOT &&
                strcmp(symbols.names + symbols.entries[ELF64_R_SYM(at->r_info)].st_name, name) == 0)
                overwrite(image->base + at->r_offset, &replacement, sizeof(replacement), 0);
    }
}

void image_bind_to_itself(const struct image *image)
{
    struct symbols symbols = symbols_of(image, SHT_DYNSYM);

    for (const Elf64_Sym *at = symbols.entries; at < symbols.entries + symbols.count; at++)
        if (is_function(at))
            image_divert_import(image, symbols.names + at->st_name, image->base + at->st_value);
}
