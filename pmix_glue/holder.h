/* holder.h - keep the connection to the PMIx server open, whatever becomes of this process. */
#pragma once

/* Call it just before PMIx_Init(), with an unbound Unix datagram socket of which slurmstepd has a
 * copy. Any other descriptor holds nothing. */
void holder_take_next_connection(int holder);

/* Lets the connection close, once PMIx has been finalized. */
void holder_release(void);
