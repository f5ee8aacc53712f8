/* image.c - embeds what nvcc made of kernels.cu: the fat binary, and plain PTX. */
#include "kernels/kernels.h"

/* The path is relative to the top of the build tree, where the compiler runs. A NUL follows the
 * file, which makes a string of PTX. */
#define EMBED(symbol, path)                       \
    __asm__(".pushsection .rodata\n"              \
            ".balign 64\n"                        \
            ".globl " #symbol "\n"                \
            ".hidden " #symbol "\n" #symbol ":\n" \
            ".incbin \"" path "\"\n"              \
            ".byte 0\n"                           \
            ".popsection\n")

EMBED(kernels_image, "kernels/kernels.fatbin");
EMBED(kernels_ptx, "kernels/kernels.ptx");
