/* dialer.h - an agent's first contact with rank 0, through PMIx or by the direct route. */
#pragma once

#include "agent/protocol/arrival.h"
#include "agent/protocol/messages.h"
#include "agent/task/task.h"

struct dialer;

/* Its links and watches in `hub` have tags from `first_tag` downwards. */
struct dialer *dialer_create(const struct task *task, struct hub *hub, int first_tag);

/* Does what is due, and returns when it next has something to do. */
double dialer_tick(struct dialer *dialer);

/* Takes an event with one of its tags. Returns the link to rank 0 once one has opened, having
 * closed the others. */
struct connection *dialer_event(struct dialer *dialer, const struct hub_event *event);

/* Leaves the note in PMIx if that is due. Appends a finding once it is time to stop trying. */
struct agent_decision dialer_decide(struct dialer *dialer, struct findings *out);

/* The rest is safe on NULL, as rank 0's node has no dialer. */

/* The contact address that came through PMIx, or NULL. */
const struct contact *dialer_contact(const struct dialer *dialer);

/* Starts to fetch the NCCL IDs with that number. False if PMIx is not at hand. */
bool dialer_ask_for_ids(struct dialer *dialer, int number);

/* The latest that came; their number is 0 until then. */
const struct nccl_ids *dialer_ids(const struct dialer *dialer);

/* Lets PMIx finish in the background, once nothing more will be fetched. */
void dialer_release_pmix(struct dialer *dialer);

void dialer_destroy(struct dialer *dialer);
