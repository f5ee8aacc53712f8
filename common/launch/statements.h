/* statements.h - cut a shell script's text into commands and words, roughly. */
#pragma once

#include "common/base/strlist.h"

/* Appends one string for each command, without comments and quotes. A command that runs only if the
 * one before it fails or succeeds starts with "&& ". A substitution becomes $HOSTNAME if it calls
 * hostname, and otherwise $_. */
void statements_split(const char *script, struct strlist *statements);
