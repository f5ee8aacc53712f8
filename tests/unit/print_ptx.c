/* print_ptx.c - prints the embedded PTX, as a driver would get it. */
#include "kernels/kernels.h"

#include <stdio.h>

int main(void)
{
    return fputs(kernels_ptx, stdout) == EOF;
}
