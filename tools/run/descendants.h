/* descendants.h - reach every process below this one, whatever group or session it has joined. */
#pragma once

/* From now on, a descendant whose parent ends becomes this process's child. */
void descendants_adopt(void);

void descendants_signal(int number);

/* Kills and reaps them all. It warns of any that are still there after ten seconds. */
void descendants_kill(void);
