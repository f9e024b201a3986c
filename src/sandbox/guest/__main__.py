"""The container's entry point: `python3 -I -S /.sandbox/guest`."""

import os
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(sys.path[0])
    __import__("guest.supervisor").supervisor.main()
