"""The host's repository: what we read of it, and what a private git directory needs from it."""
