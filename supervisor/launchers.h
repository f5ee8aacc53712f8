/* launchers.h - judge the launchers that the agents have seen running. A pure function. */
#pragma once

#include "supervisor/core.h"

/* Appends findings only while every task runs a copy of one launcher. */
void launchers_judge(const struct core *core, struct findings *out);
