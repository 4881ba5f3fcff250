"""`goodput dashboard`."""

import ipaddress
import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from goodput.cli.output import progress, say
from goodput.cli.scenario_options import ScenarioArgument, with_scenario_flags
from goodput.errors import InputError, RunError, quoted

_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_Address = tuple[socket.AddressFamily, str]


@with_scenario_flags
def command(
    scenario: ScenarioArgument = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8501,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in, with no login.")
    ] = "127.0.0.1",
    *,
    flags: dict[str, Any],
) -> None:
    """Explore a plan in the browser.

    It prints the address to open, and runs until Ctrl-C. With no scenario it opens on a preset.

    \b
    Example:
      goodput dashboard
      goodput dashboard scenario.yaml --gpus 4096 --port 8600
    """
    from goodput.calibrating.interrupts import Interrupted, interruptible

    (family, address), port = _claim(host, port)
    opening = _opening(scenario, flags)
    bound = ipaddress.ip_address(address)
    if not bound.is_loopback:
        say(
            f"warning[open-to-network]: anyone who can reach {host} port {port} can see this "
            "scenario and keep this machine busy, since there is no login. An SSH tunnel is "
            f"safer: ssh -L {port}:127.0.0.1:{port} HOST"
        )
    reach = _LOOPBACK[family] if bound.is_unspecified else address
    # The server ends when this pipe closes, as it does however this process ends.
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", "goodput.app", address, str(port)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert server.stdin
    try:
        with suppress(Interrupted), interruptible():
            with progress("Starting (the first run compiles the engine)"), suppress(OSError):
                server.stdin.write(f"{json.dumps(opening)}\n".encode())
                server.stdin.flush()
                while server.poll() is None and not _answers(reach, port):
                    time.sleep(0.1)
            if server.poll() is None:
                print(f"http://{f'[{reach}]' if ':' in reach else reach}:{port}", flush=True)
                say("Open that address in a browser. Ctrl-C stops the dashboard.")
            raise RunError(f"the dashboard's server ended with exit code {server.wait()}.")
    finally:
        server.kill()
        server.wait()


def _opening(scenario: str | None, flags: dict[str, Any]) -> dict[str, Any] | None:
    """The scenario to open on, with its files folded in."""
    if scenario is None and not flags:
        return None
    from goodput.scenarios.loading import load_scenario

    return load_scenario(scenario, **flags).to_dict()


def _claim(host: str, port: int) -> tuple[_Address, int]:
    """The address and port to serve on, once it is known that they are free."""
    try:
        family, *_, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise InputError(
            f"--host {quoted(host)} is not an address. Give 127.0.0.1 or 0.0.0.0."
        ) from None
    try:
        with socket.create_server((str(place[0]), port), family=family) as probe:
            return (family, str(place[0])), probe.getsockname()[1]
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise InputError(
            f"cannot listen on {host} port {port}: {reason}. Give another with --port (0 takes "
            "any free one), or check --host."
        ) from None


def _answers(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False
