"""`sandbox pull` on the host: check the objects, plan, apply, report."""
