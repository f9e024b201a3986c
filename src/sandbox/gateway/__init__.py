"""The host's end of the link: network policy, tunnels, the credential broker and the log."""
