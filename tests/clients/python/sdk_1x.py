"""As sdk.py, for the 1.x release of the SDK, which uses HTTP and long polls."""

import json
import sys

from nacos import NacosClient, NacosException


def say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def on_change(change: dict[str, str | None]) -> None:
    say(heard=change["content"] or "")


def run(client: NacosClient, group: str, command: dict[str, str]) -> object:
    action, data_id = command["do"], command["data_id"]
    match action:
        case "get":
            return client.get_config(data_id, group) or ""
        case "publish":
            return client.publish_config(data_id, group, command["content"])
        case "remove":
            return client.remove_config(data_id, group)
        case "listen":
            client.add_config_watcher(data_id, group, on_change)
            return True
    raise ValueError(f"there is no command {action!r}")


def main(servers: str, group: str, directory: str, more: str) -> None:
    client = NacosClient(servers, logDir=directory, **json.loads(more))
    # With no copy of its own, all that it returns has come from the server.
    client.set_options(no_snapshot=True, failover_base=directory, snapshot_base=directory)
    say(result="connected")
    for line in sys.stdin:
        try:
            say(result=run(client, group, json.loads(line)))
        except NacosException as error:
            say(error=str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
