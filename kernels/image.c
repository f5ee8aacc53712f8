/* image.c - embeds the fat binary that nvcc made of kernels.cu. */
#include "kernels/kernels.h"

/* The path is relative to the top of the build tree, where the compiler runs. */
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl kernels_image\n"
        ".hidden kernels_image\n"
        "kernels_image:\n"
        ".incbin \"kernels/kernels.fatbin\"\n"
        ".Lkernels_image_end:\n"
        ".balign 8\n"
        ".globl kernels_image_size\n"
        ".hidden kernels_image_size\n"
        "kernels_image_size:\n"
        ".quad .Lkernels_image_end - kernels_image\n"
        ".popsection\n");
