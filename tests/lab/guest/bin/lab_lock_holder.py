"""The process behind lab-hold-lock. Arguments: SECONDS, `record` or `pid`, and the lock file."""

import fcntl
import os
import sys
import time

seconds, style, path = sys.argv[1:]
held, announce = os.pipe()
holder = os.fork()
if holder:
    os.close(announce)
    if not os.read(held, 1):
        sys.exit(1)
    print(holder)
    sys.exit(0)

os.setsid()
with open("/proc/self/comm", "w") as name:
    name.write("lab-hold-lock")
lock = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
if style == "record":
    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
else:
    os.write(lock, str(os.getpid()).encode())
null = os.open(os.devnull, os.O_RDWR)
for stream in range(3):
    os.dup2(null, stream)
os.write(announce, b"x")
time.sleep(float(seconds))
os.ftruncate(lock, 0)
