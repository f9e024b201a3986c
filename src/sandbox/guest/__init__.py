"""What runs inside the container.

It is mounted read-only and run by the image's Python as the top-level package `guest`, so it
uses the standard library and relative imports only. It shares a user with the agent and
therefore enforces nothing: the host treats whatever it sends as hostile.
"""
