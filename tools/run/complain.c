/* complain.c - end ddp-run with one message, before any rank has started. */
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "tools/run/complain.h"

void complain(int status, const char *cure, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line("error: %s", must_vformat(format, args));
    va_end(args);
    if (cure && *cure)
        print_line("  %s", cure);
    /* A thread may have been left behind in a name lookup. */
    output_exit(status);
}
