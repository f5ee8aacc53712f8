/* policy.h - what the step's options make of a finding: how grave it is, whether it is printed, and
 * which flag its cure gives. One process serves one step, so it has one policy. */
#pragma once

#include "common/findings/findings.h"
#include "common/launch/request.h"

/* Call it before any thread starts; until then the defaults hold. It sets catalogue_reader too. */
void policy_adopt(const struct options *options, struct request_origin origin, bool in_job);

/* The catalogue's, unless the site has made that warning fatal. */
enum severity policy_severity(enum finding_id id);

/* True in a step that did not ask for the check, whose stderr may well be part of its results. */
bool policy_is_quiet(void);

/* Errors are always shown. A warning is not if it is ignored; nor in a discreet step, unless it
 * blames a node or would have refused a step that asked. */
bool policy_shows(const struct finding *finding);

/* A new string, such as "run srun with --ddp-timeout=link:20": more time for that phase, and as
 * much as before for the others. */
NEVER_NULL char *policy_more_time(enum phase phase);

/* A new string: `cure`, with policy_more_time() for its "{more PHASE time}" if it has one. */
NEVER_NULL char *policy_spell_cure(const char *cure);
