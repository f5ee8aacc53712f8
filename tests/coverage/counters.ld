/* Gives gcov's counters pages of their own, over which counters.c maps a file. */
SECTIONS
{
    .gcov_counters (NOLOAD) : ALIGN(CONSTANT(MAXPAGESIZE))
    {
        HIDDEN(coverage_start = .);
        *(.bss.__gcov0.*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        HIDDEN(coverage_end = .);
    }
}
INSERT BEFORE .bss;
