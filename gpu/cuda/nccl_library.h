/* nccl_library.h - load NCCL, and make its IDs. */
#pragma once

#include "gpu/protocol.h"

#include <nccl.h>
#include <stdbool.h>

struct nccl_api {
    __typeof__(ncclGetVersion) *GetVersion;
    __typeof__(ncclGetErrorString) *GetErrorString;
    __typeof__(ncclGetLastError) *GetLastError; /* NULL before 2.13 */
    __typeof__(ncclGetUniqueId) *GetUniqueId;
    __typeof__(ncclCommInitRank) *CommInitRank;
    /* NULL before 2.23, and spelled out since headers before that do not declare it. */
    ncclResult_t (*CommInitRankScalable)(ncclComm_t *comm, int size, int rank, int id_count,
                                         ncclUniqueId *ids, ncclConfig_t *config);
    __typeof__(ncclCommGetAsyncError) *CommGetAsyncError;
    __typeof__(ncclAllReduce) *AllReduce;
    __typeof__(ncclSend) *Send;
    __typeof__(ncclRecv) *Recv;
    __typeof__(ncclGroupStart) *GroupStart;
    __typeof__(ncclGroupEnd) *GroupEnd;
};

/* All NULL until the library is loaded. */
extern struct nccl_api nccl;

/* Edits the environment, so it comes before any thread. `site_path` is a file, a folder or NULL. */
void nccl_library_prepare(const char *site_path);

/* Before it is loaded: leaves out the first few that nccl_search() lists. */
void nccl_library_skip(size_t count);

/* Returns NULL, or why there is no usable NCCL. Only the first call does anything. */
const char *nccl_library_load(void);

/* Each loads it. Their strings are new, or NULL. */
struct nccl_facts nccl_library_facts(void);
struct nccl_id nccl_library_make_id(void);

bool nccl_library_parse_id(const char *hex, ncclUniqueId *id);

/* A new string: what the result means, and NCCL's last warning. */
char *nccl_library_describe(ncclResult_t result);

/* The name of a setting that keeps NCCL from using peer access, or NULL. */
const char *nccl_library_peer_restriction(void);
