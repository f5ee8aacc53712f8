"""Stands between a node's tasks and its agent, in the agent's place.

between.py fake CMD...    runs CMD with the first task's link on descriptor 9
between.py edit CMD...    runs the agent CMD. Each request gets the records of the file $EXTRA,
                          and is copied to the file $KEEP, where those variables are set.
"""

import os
import socket
import sys
import threading
from pathlib import Path

INBOX = 3
inbox = socket.socket(fileno=os.dup(INBOX))
inbox.setblocking(True)


def read_request(link):
    request = b""
    while not request.endswith(b"\0\0") and (more := link.recv(1 << 16)):
        request += more
    return request[:-1]


def relay(task, agent):
    request = read_request(task)
    if "EXTRA" in os.environ:
        request += Path(os.environ["EXTRA"]).read_bytes()
    if "KEEP" in os.environ:
        Path(os.environ["KEEP"]).write_bytes(request)
    try:
        agent.sendall(request + b"\0")
    except OSError:
        pass  # The agent refuses a request that is too large before it has read it all.
    while (got := socket.recv_fds(agent, 4096, 1))[0]:
        socket.send_fds(task, [got[0]], got[1])
        for fd in got[1]:
            os.close(fd)
    task.close()


def fake():
    link = socket.socket(fileno=socket.recv_fds(inbox, 64, 2)[1][0])
    read_request(link)
    os.dup2(link.fileno(), 9)
    os.execv(sys.argv[2], sys.argv[2:])


def edit():
    ours, agents = socket.socketpair(type=socket.SOCK_SEQPACKET)
    agents.setblocking(False)
    if os.fork() == 0:
        os.dup2(agents.fileno(), INBOX)
        os.execv(sys.argv[2], sys.argv[2:])
    agents.close()
    threading.Thread(target=lambda: (os.wait(), os.close(2)), daemon=True).start()
    while (got := socket.recv_fds(inbox, 64, 2))[0]:
        note, fds = got[:2]
        if fds:
            near, far = socket.socketpair()
            task = socket.socket(fileno=fds[0])
            threading.Thread(target=relay, args=(task, near), daemon=True).start()
            fds[0] = far.detach()
        try:
            socket.send_fds(ours, [note], fds)
        except OSError:
            break
        for fd in fds:
            os.close(fd)


{"fake": fake, "edit": edit}[sys.argv[1]]()
