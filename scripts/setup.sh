# What the install and test scripts share. Source it.

data=${XDG_DATA_HOME:-$HOME/.local/share}
installed=$data/sandbox/venv
launcher=$HOME/.local/bin/sandbox

say() { printf 'sandbox: %s\n' "$*" >&2; }
fail() { printf 'sandbox: %s\n  %s\n' "$1" "$2" >&2 && exit 1; }
has() { command -v "$1" > /dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
launcher_is_ours() { [ "$(readlink "$launcher")" = "$installed/bin/sandbox" ]; }

completion_file() {
    case $1 in
        bash) echo "$data/bash-completion/completions/sandbox" ;;
        fish) echo "$data/fish/vendor_completions.d/sandbox.fish" ;;
        zsh) echo "$data/zsh/site-functions/_sandbox" ;;
    esac
}

apt_install() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "$@" > /dev/null
}

# What Podman needs on Debian and Ubuntu, rootless and on hybrid cgroups too.
podman_packages="podman runc crun uidmap slirp4netns passt fuse-overlayfs catatonit nftables"
[ ! -d /run/systemd/system ] || podman_packages+=" dbus-user-session"
