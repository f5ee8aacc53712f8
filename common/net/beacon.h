/* beacon.h - tell nodes that know no address of ours where we are, by IPv4 broadcast. */
#pragma once

/* Sends `text` once to that UDP port on each interface of the comma list `interfaces`. */
void beacon_send(const char *interfaces, int port, const char *text);

/* A socket that other steps' listeners may share, or -1. */
int beacon_listen(int port);

/* A new string: the next text, which anybody may have sent. NULL if there is none. */
char *beacon_receive(int fd);
