"""The network's share of a plan."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.config.schema import UNFILTERED, Config, Network
from sandbox.errors import SandboxError
from sandbox.guest.places import PROXY
from sandbox.spec import INSIDE, File, Part

if TYPE_CHECKING:
    from sandbox.plan.facts import Facts

REACHES = {
    "practical": "public addresses, but not the host or its local network",
    "strict": "only the model and the hosts that the user has allowed",
    "off": "only the model",
    "open": "everything, over the engine's network, with no rules applied",
    "host": "everything, on the host's own network, with no rules applied",
}

# Programs that ignore these still get through on the usual ports. `*:443` means something only
# to Node's clients, where it stops axios from sending HTTPS requests to a proxy in the clear.
_VARIABLES = {
    "http_proxy": "http://{}:{}".format(*PROXY),
    "https_proxy": "http://{}:{}".format(*PROXY),
    "no_proxy": "localhost,.localhost,sandbox,127.0.0.1,127.0.0.0/8,0.0.0.0,::1,*:443",
}
PROXY_ENV = {
    **_VARIABLES,
    **{name.upper(): value for name, value in _VARIABLES.items()},
    "NODE_USE_ENV_PROXY": "1",
}
SSH_CONFIG = File(
    "ssh_config",
    "Host * !localhost !*.localhost !sandbox !127.* !::1\n"
    f"  ProxyCommand python3 -I -S {INSIDE}/guest/ssh.py {PROXY[0]} {PROXY[1]} '%h' '%p'\n",
    "SSH through the gateway",
    Path("/etc/ssh/ssh_config.d/sandbox.conf"),
)


def filtered(config: Config) -> bool:
    """Whether the gateway is the container's only way out."""
    return config.network.mode not in UNFILTERED


def settings(facts: Facts, config: Config) -> tuple[Network, tuple[str, ...]]:
    """The settings in effect, and the rules for a model that the agent reaches by itself."""
    network, model = config.network, []
    for name, port in facts.agent.direct:
        from sandbox.config import rules

        try:
            host = rules.host(name)
        except ValueError as error:
            raise SandboxError(f"The model's URL is wrong: {error}.", "Correct it.") from None
        if host in rules.LOCALHOST:
            network = network._replace(host_ports=(*network.host_ports, port))
        else:
            model.append(rules.join(host, port))
    if network.mode == "host":
        engine = facts.engine
        apart = engine.remote or (engine.kind == "docker" and engine.rootless)
        if apart and (network.host_ports or network.publish):
            raise SandboxError(
                "In network mode host, this engine shares its own network and not your machine's, "
                "so no port can be joined to yours.",
                "Use --network open with those ports.",
            )
        return network._replace(host_ports=(), publish=()), ()  # one loopback: they already work
    if both := set(network.host_ports) & set(network.publish):
        raise SandboxError(
            f"Port {min(both)} is both a host port and a published port.",
            "A port leads either out or in. Give one of the two servers another port.",
        )
    host_ports, publish = (tuple(sorted(set(p))) for p in (network.host_ports, network.publish))
    return network._replace(host_ports=host_ports, publish=publish), tuple(model)


def part(facts: Facts, config: Config) -> Part:
    network, model = settings(facts, config)
    gateway = filtered(config)
    setup = {
        "gateway": gateway,
        "broker": facts.run.port if config.auth != "none" else None,
        "host_ports": network.host_ports,
    }
    lists = {
        "allow": network.allow + model if gateway else (),
        "block": network.block if gateway else (),
        "host ports": network.host_ports,
        "published": network.publish,
    }
    about = [f"{network.mode}: {REACHES[network.mode]}"]
    about += [f"{name} {', '.join(map(str, values))}" for name, values in lists.items() if values]
    return Part(
        files=(SSH_CONFIG,) if gateway else (),
        env=PROXY_ENV if gateway else {},
        setup={"network": setup},
        instructions=tuple(_instructions(network, gateway)),
        about={"network": "; ".join(about)},
    )


def _instructions(network: Network, gateway: bool) -> Iterable[str]:
    yield f"The network mode is `{network.mode}`: you can reach {REACHES[network.mode]}."
    if gateway and network.mode != "off":
        yield (
            "Only TCP leaves, through a gateway on the host, and every name resolves to a 127.x "
            "address. Ports 22, 80 and 443 work for every program. Other ports and bare addresses "
            "work for SSH and for programs that honour `$HTTPS_PROXY`; for any other program, and "
            "when a connection is refused, ask the user to run `sandbox policy allow HOST:PORT` on "
            "the host, which takes effect at once. Such a program reaches the address 1.2.3.4 by "
            "the name `1.2.3.4.sandbox`. Do not look for a way round a refusal."
        )
    for port in network.host_ports:
        yield f"`localhost:{port}` is a service on the user's machine."
    for port in network.publish:
        yield f"A server that listens on `localhost:{port}` in here is visible to the user."
    if network.mode != "host" and not network.publish:
        yield "The user sees a server that you start only if they pass `--publish PORT`."
