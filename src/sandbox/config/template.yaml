# Settings for sandbox. Remove the # before a line to use it.
# `sandbox config show` lists every setting and where its value comes from.

# agent: codex              # or claude, opencode

# network:
#   mode: practical         # public addresses only; or strict, off, open, host
#   allow: [example.com]    # all that strict reaches; may also name a private server
#   block: ["*.example.org"]
#   publish: [5173]         # a dev server inside, on the host's loopback
#   host_ports: [5432]      # a service of the host, at localhost inside

# image:
#   packages: [sqlite3]     # from Debian

# mounts: [~/data, "~/cache:rw"]    # read-only unless it says rw
# env: {APP_ENV: test}
# pass_env: [CI]

# workspace:
#   hide: [.env, ".env.*", secrets.json]
