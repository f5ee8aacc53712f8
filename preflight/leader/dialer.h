/* dialer.h - a leader's first contact with rank 0, through PMIx or by the direct route. */
#ifndef DDP_PREFLIGHT_LEADER_DIALER_H
#define DDP_PREFLIGHT_LEADER_DIALER_H

#include "net/hub.h"
#include "findings/findings.h"
#include "preflight/task/task.h"

struct dialer;

/* Its links and watches in `hub` have tags from `first_tag` downwards. */
struct dialer *dialer_create(const struct task *task, struct hub *hub, int first_tag);

/* Does what is due, and returns when it next has something to do. */
double dialer_tick(struct dialer *dialer);

/* Takes an event with one of its tags. Returns the link to rank 0 once one has opened, having
 * closed the others. */
struct connection *dialer_event(struct dialer *dialer, const struct hub_event *event);

/* Whether rank 0 seems to be out of reach, as opposed to late. */
bool dialer_is_stranded(const struct dialer *dialer);

/* Whether it is time to stop trying; if so it appends the finding. */
bool dialer_gives_up(const struct dialer *dialer, struct findings *out);

/* The card that came through PMIx, or NULL. */
const json_t *dialer_card(const struct dialer *dialer);

bool dialer_ask_for_ids(struct dialer *dialer, int number);
const json_t *dialer_ids(const struct dialer *dialer);
void dialer_release_pmix(struct dialer *dialer);

/* Safe on NULL. */
void dialer_destroy(struct dialer *dialer);

#endif
