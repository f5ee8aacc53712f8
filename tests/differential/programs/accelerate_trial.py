"""One trial of a search, which stays open until the other trial has begun."""

import os
import sys
import time
from pathlib import Path

from accelerate import Accelerator

try:
    accelerator = Accelerator()
finally:
    Path(f"begun.{sys.argv[1]}").touch()
while len(list(Path().glob("begun.*"))) < 2:
    time.sleep(0.1)
os.write(1, f"trial {sys.argv[1]}: {accelerator.distributed_type.value}\n".encode())
