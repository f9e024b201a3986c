#!/bin/sh
# Gives a test namespace its hosts. `tests/on` runs this as root, in network and mount namespaces
# of their own with nothing but loopback, so every address below leads to this namespace.
set -eu

if [ "$(ip -o link | grep -c ' state UP \|<.*UP.*>')" -gt 1 ]; then
    echo "namespace.sh: this is not a namespace with only loopback" >&2
    exit 1
fi

# A local route delivers a whole range here without making it an address of the host.
# 192.88.99.0/24 was retired by RFC 7526 and counts as public.
ip route add local 192.88.99.0/24 dev lo
ip route add local 10.99.0.0/24 dev lo
ip address add 192.88.99.250/32 dev lo
echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start

cover() {
    file=$(mktemp)
    cat > "$file"
    chmod 644 "$file"
    mount --bind "$file" "$1"
    rm "$file"
}

{
    echo "127.0.0.1 localhost $(uname -n) loopback.test"
    echo "::1 localhost"
    echo "192.88.99.250 own.test"
    for n in $(seq 1 40); do
        echo "192.88.99.$n site$n.test www.site$n.test"
        echo "10.99.0.$n mirror$n.test www.mirror$n.test"
    done
} | cover /etc/hosts

# Nothing answers here unless a test does, so any other name fails at once.
echo "nameserver 127.0.0.53" | cover /etc/resolv.conf
