"""Where the network's services listen inside the container."""

RESOLVER = ("127.0.0.1", 53)
PROXY = ("127.128.0.1", 61080)  # above the ephemeral range, and no program's usual port
