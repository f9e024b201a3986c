"""One module per agent. Each defines `PROFILE`."""
