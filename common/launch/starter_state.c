/* starter_state.c - what the plugin leaves for the starter, across the exec. */
#include "common/launch/starter_state.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

const char *const starter_guarded[STARTER_GUARDED] = {
    "CUDA_VISIBLE_DEVICES", "MASTER_ADDR", "MASTER_PORT", "RANK", "LOCAL_RANK", "WORLD_SIZE"};

void state_log(int socket, const char *text)
{
    send(socket, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void state_end_log(int socket, pid_t child)
{
    shutdown(socket, SHUT_WR);
    poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 1000);
    if (child > 0)
        process_kill(child, 1);
}

void state_encode(const struct starter_state *state, const struct request *request,
                  struct text *out)
{
    text_append(out, state, sizeof(*state));
    request_encode(request, out);
}

enum state_verdict state_decode(struct starter_state *state, struct request *request,
                                const char *bytes, size_t length)
{
    *state = (struct starter_state){0};
    *request = (struct request){0};
    if (length < offsetof(struct starter_state, helper))
        return STATE_BROKEN;
    memcpy(state, bytes, length < sizeof(*state) ? length : sizeof(*state));
    state->version[sizeof(state->version) - 1] = '\0';
    state->program[sizeof(state->program) - 1] = '\0';
    state->helper[sizeof(state->helper) - 1] = '\0';
    if (strcmp(state->version, PACKAGE_VERSION) != 0)
        return STATE_FOREIGN;
    return length > sizeof(*state) && state->link.pid >= 0 && state->logger >= 0 &&
                   request_decode(request, bytes + sizeof(*state), length - sizeof(*state))
               ? STATE_VALID
               : STATE_BROKEN;
}
