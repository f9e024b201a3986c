"""The user's tree: discovery, the private git directory, pull, guards and snapshots."""
