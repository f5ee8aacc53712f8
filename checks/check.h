/* check.h - the five levels of the check, and how each turned out. */
#ifndef DDP_CHECKS_CHECK_H
#define DDP_CHECKS_CHECK_H

enum check_level { LEVEL_ROLL_CALL, LEVEL_HOST, LEVEL_GPU, LEVEL_PEER, LEVEL_NCCL, LEVEL_COUNT };

enum check_status { CHECK_SKIPPED, CHECK_PASS, CHECK_WARN, CHECK_FAIL, CHECK_REUSED };

struct check_result {
    enum check_status status;
    double seconds;
    double busbw_gbps; /* GB/s; 0 where none was measured */
    double pair_gbps;  /* the highest min_busbw that the timed pairs of nodes would pass; or 0 */
    char reason[200];  /* why it was skipped */
};

#endif
