/* share_id.c - send an NCCL ID from rank 0 to every task as the helper does, and print it.
 *
 * Usage: srun --mpi=pmix share_id LIBNCCL
 *
 * It must lie beside ddp-gpu-probe and ddp-pmix. The helper never shows an ID, so this program
 * drives the same probe client, card and bridge. */
#include "pmix_glue/bridge.h"
#include "net/card.h"
#include "probe/client.h"
#include "wire/json.h"

#include <err.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_MS 60000

static void await_input(int fd, const char *what)
{
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS) != 1)
        errx(EXIT_FAILURE, "no answer from %s", what);
}

static json_t *make_card(const char *library)
{
    char *path = process_sibling_path("ddp-gpu-probe"), error[256];
    struct probe_client *probe =
        probe_client_start(&(struct probe_spec){path, environ, .nccl_path = library});
    json_t *request = json_pack("{ss}", "op", "id"), *reply = NULL;
    if (!probe || !probe_client_send(probe, request))
        err(EXIT_FAILURE, "%s", path);
    while (!reply) {
        await_input(probe_client_fd(probe), "the probe");
        if (probe_client_receive(probe, &reply, error, sizeof(error)) < 0)
            errx(EXIT_FAILURE, "the probe %s", error);
    }
    if (!*json_text(reply, "id"))
        errx(EXIT_FAILURE, "no ID: %s", json_text(reply, "error"));
    json_t *card = json_pack("{ss}", "nccl_id", json_text(reply, "id"));
    probe_client_stop(probe);
    json_decref(request);
    json_decref(reply);
    free(path);
    return card;
}

static json_t *fetch_card(struct bridge *bridge, const struct key *key)
{
    const char *sealed = NULL;
    bridge_get(bridge, CARD_NAME, 0);
    while (!sealed) {
        await_input(bridge_fd(bridge), "PMIx");
        if (!bridge_receive(bridge))
            errx(EXIT_FAILURE, "ddp-pmix ended");
        sealed = bridge_next(bridge);
    }
    return card_open(key, sealed);
}

int main(int argc, char **argv)
{
    const char *rank = getenv("PMIX_RANK");
    if (argc != 2 || !rank || sodium_init() < 0)
        errx(EXIT_FAILURE, "usage: srun --mpi=pmix share_id LIBNCCL");
    struct key key = key_from_secret("the step's key");
    struct bridge *bridge = bridge_start();
    if (!bridge)
        err(EXIT_FAILURE, "ddp-pmix");

    bool maker = strcmp(rank, "0") == 0;
    json_t *card = maker ? make_card(argv[1]) : fetch_card(bridge, &key);
    if (maker) {
        char *sealed = card_seal(&key, card);
        bridge_put(bridge, CARD_NAME, sealed);
        free(sealed);
    }
    puts(json_text(card, "nccl_id"));
    json_decref(card);
    bridge_stop(bridge);
    return EXIT_SUCCESS;
}
