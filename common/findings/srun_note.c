/* srun_note.c - what a step's nodes tell srun. */
#include "common/base/clock.h"
#include "common/findings/srun_note.h"
#include "common/launch/recovery.h"
#include "common/net/net.h"

#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const kinds[] = {"", "verdict", "first_failure", "ended_for_fault", NULL};

#define WIRE_OWNER struct srun_note
WIRE_TYPE(srun_note_type, WIRE(kind, .names = kinds), WIRE(status), WIRE(time), WIRE(blamed),
          WIRE(nodes), WIRE(checked), WIRE(complete), WIRE(gpus),
          WIRE_NESTED(findings, findings_type));
#undef WIRE_OWNER

void srun_note_seal(const struct key *key, const struct srun_note *note, struct text *out)
{
    json_t *json = wire_encode(&srun_note_type, note);
    char *body = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    if (!body)
        return;
    unsigned char proof[crypto_auth_BYTES];
    struct key own = key_derive(key, "note to srun");
    crypto_auth(proof, (const unsigned char *)body, strlen(body), own.bytes);
    text_append(out, proof, sizeof(proof));
    text_append(out, body, strlen(body));
    free(body);
}

struct srun_note srun_note_open(const struct key *key, const char *bytes, size_t length)
{
    const unsigned char *proof = (const unsigned char *)bytes;
    struct key own = key_derive(key, "note to srun");
    json_t *json = NULL;
    if (length > crypto_auth_BYTES &&
        crypto_auth_verify(proof, proof + crypto_auth_BYTES, length - crypto_auth_BYTES,
                           own.bytes) == 0)
        json = json_loadb(bytes + crypto_auth_BYTES, length - crypto_auth_BYTES, 0, NULL);
    struct srun_note note;
    wire_decode(&srun_note_type, json, &note);
    json_decref(json);
    return note;
}

static void send_in_time(int fd, const struct text *bytes)
{
    double deadline = clock_awake() + SRUN_NOTE_SECONDS;
    size_t done = 0;
    for (int ms; done < bytes->length && (ms = clock_poll_ms(deadline)) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, ms) <= 0)
            continue;
        ssize_t sent = send(fd, bytes->data + done, bytes->length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return;
        done += sent > 0 ? (size_t)sent : 0;
    }
}

void srun_note_send(char *const *env, const struct key *key, const struct srun_note *note)
{
    const char *host = env_get(env, "SLURM_LAUNCH_NODE_IPADDR");
    struct net_address address;
    long port;
    if (!host || !text_to_long(env_get(env, SRUN_PORT_VARIABLE), 1, 65535, &port) ||
        !net_parse(host, (int)port, &address))
        return;
    int fd = net_connect(&address);
    if (fd < 0)
        return;
    struct text bytes = {0};
    srun_note_seal(key, note, &bytes);
    send_in_time(fd, &bytes);
    free(bytes.data);
    close(fd);
}

bool srun_has_spares(char *const *env)
{
    return env_get(env, JOB_NODES_VARIABLE) && env_get(env, SRUN_PORT_VARIABLE);
}
