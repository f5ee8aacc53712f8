/* cancel.h - remember that srun was told to end, which it tells no plugin. */
#pragma once

/* In srun's main thread, once srun has set up its signals. srun still gets each of them. */
void cancel_listen(void);

/* Before an exec: leaves the signal that has come, and any that comes from now on, pending. */
void cancel_pass_on(void);
