/* clock.h - time in seconds, for measurements and for deadlines. */
#pragma once

/* The monotonic clock. Use it to measure. */
double clock_now(void);

/* A clock that stands still while the process is stopped, so that `scontrol suspend` expires no
 * deadline. It takes a gap of over two seconds between any two calls in the process for a stop:
 * whoever waits on it must wake regularly, as clock_poll_ms() arranges. Thread-safe. */
double clock_awake(void);

/* The timeout for a poll() on the way to a clock_awake() deadline: 0 to 250 ms. */
int clock_poll_ms(double deadline);

/* Sleeps that long on clock_awake(). */
void clock_sleep(double seconds);
