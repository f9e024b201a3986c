"""Settings: their schema, their layers, and trust in a workspace's own file."""
