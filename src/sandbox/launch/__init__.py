"""One run from start to summary, in a fresh sandbox or a running one."""
