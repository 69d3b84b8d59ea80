"""The plan `site` of examples/three-tier, with pyinfra's operations. The benchmark gives the data."""

from typing import Any

from pyinfra import host  # type: ignore[import-not-found]
from pyinfra.operations import apt, files, server, systemd  # type: ignore[import-not-found]

SOCKET = "socat - /run/haproxy/admin.sock"


def template(name: str, destination: str, **options: str) -> Any:
    return files.template(
        name=f"template {name}",
        src=f"{host.data.templates}/{name}.j2",
        dest=destination,
        jinja_env_kwargs={"trim_blocks": True},
        inventory_hostname=host.name,
        workers=host.data.workers,
        web_hosts=host.data.web_hosts,
        cache_address=host.data.cache_address,
        redis_password_base64=host.data.redis_password_base64,
        redis_password_json=host.data.redis_password_json,
        **options,
    )


def reload_after(change: Any, service: str, validate: str) -> None:
    server.shell(name=f"validate {service}", commands=[validate], _if=change.did_change)
    systemd.service(name=f"reload {service}", service=service, reloaded=True, _if=change.did_change)


def wait_for(command: str) -> str:
    return f"for try in $(seq 120); do {command} && exit; sleep 0.5; done; exit 1"


def base() -> None:
    for admin in host.data.admins:
        server.user(user=admin["name"], groups=admin["groups"], shell="/bin/bash", public_keys=[admin["key_file"]])
    line = files.line(path="/etc/ssh/sshd_config", line=r"^#\{0,1\}MaxAuthTries.*", replace="MaxAuthTries 5")
    reload_after(line, "ssh", "sshd -t")


def cache() -> None:
    apt.packages(packages=["redis-server"])
    settings = template("redis.conf", "/etc/redis/site.conf", group="redis", mode="640")
    line = files.line(path="/etc/redis/redis.conf", line="^include /etc/redis/site.conf$", replace="include /etc/redis/site.conf")
    systemd.service(service="redis-server", running=True, enabled=True)
    systemd.service(service="redis-server", restarted=True, _if=lambda: settings.did_change() or line.did_change())


def web() -> None:
    apt.packages(packages=["nginx", "libnginx-mod-http-lua"])
    files.directory(path="/srv/site/releases")
    settings = template("nginx.conf", "/etc/nginx/nginx.conf", mode="600")
    systemd.service(service="nginx", running=True, enabled=True)
    reload_after(settings, "nginx", "nginx -t")


def balancer() -> None:
    apt.packages(packages=["haproxy", "socat"])
    settings = template("haproxy.cfg", "/etc/haproxy/haproxy.cfg", mode="644")
    systemd.service(service="haproxy", running=True, enabled=True)
    reload_after(settings, "haproxy", "haproxy -c -f /etc/haproxy/haproxy.cfg")


def release() -> None:
    """pyinfra cannot take one host through several operations before the next, nor drain it from there."""
    folder = f"/srv/site/releases/{host.data.version}"
    files.sync(src=f"{host.data.releases}/{host.data.version}", dest=folder, delete=True)
    files.link(path="/srv/site/current", target=folder)
    server.shell(name="health", commands=[wait_for("curl -fsS localhost/ && curl -fsS localhost/visits")])


def admit() -> None:
    for name in (it["name"] for it in host.data.web_hosts):
        is_ready = f"echo 'show stat' | {SOCKET} | grep ^web,{name}, | grep -v ,MAINT,"
        server.shell(name=f"admit {name}", commands=[f"{is_ready} || echo 'set server web/{name} state ready' | {SOCKET}"])
        server.shell(name=f"wait for {name}", commands=[wait_for(f"echo 'show stat' | {SOCKET} | grep '^web,{name},.*,UP,'")])


base()
for group, stage in ("cache", cache), ("web", web), ("balancer", balancer), ("web", release), ("balancer", admit):
    # pyinfra orders the operations of different hosts only by one that they share. This one sends nothing.
    server.shell(name=f"begin {stage.__name__}", commands=[])
    if group in host.groups:
        stage()
