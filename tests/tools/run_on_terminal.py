"""Usage: run_on_terminal.py [AWAITED TYPED]... -- COMMAND...

Runs the command on a terminal of its own, types each text once the one before it has shown, and
prints the screen and how the command ended.
"""

import os
import pty
import signal
import sys


def main() -> None:
    divide = sys.argv.index("--")
    dialogue, command = sys.argv[1:divide], sys.argv[divide + 1 :]
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execvp(command[0], command)

    screen = b""
    while True:
        try:
            screen += os.read(terminal, 4096)
        except OSError:  # the last process has closed the terminal
            break
        if dialogue and dialogue[0].encode() in screen:
            os.write(terminal, dialogue[1].encode())
            del dialogue[:2]

    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    print(screen.decode().replace("\r", ""))
    print(f"ended by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}")


if __name__ == "__main__":
    main()
