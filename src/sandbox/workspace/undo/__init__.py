"""Snapshots round each run, the changes between them, and taking those back."""
