"""Drives the official Python SDK, by the protocol of ../README.md. "tls" has the fields of its TLSConfig."""

import asyncio
import json
import sys

from v2.nacos import ClientConfigBuilder, ConfigParam, NacosConfigService, NacosException, TLSConfig


def say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


async def on_change(_tenant: str, _group: str, _data_id: str, content: str) -> None:
    say(heard=content)


async def run(service: NacosConfigService, group: str, command: dict[str, str]) -> object:
    action = command.pop("do")
    config = ConfigParam(group=group, **command)
    match action:
        case "get":
            return await service.get_config(config)
        case "publish":
            return await service.publish_config(config)
        case "remove":
            return await service.remove_config(config)
        case "listen":
            await service.add_listener(config.data_id, group, on_change)
            return True
    raise ValueError(f"there is no command {action!r}")


async def main(servers: str, group: str, directory: str, more: str = "{}") -> None:
    settings = ClientConfigBuilder().server_address(servers).log_dir(directory).cache_dir(directory)
    given = json.loads(more)
    if "username" in given:
        settings.username(given["username"]).password(given["password"])
    if "tls" in given:
        settings.tls_config(TLSConfig(enabled=True, **given["tls"]))
    if "context_path" in given:
        settings.context_path(given["context_path"])
    if "labels" in given:
        settings.app_conn_labels(given["labels"])
    service = await NacosConfigService.create_config_service(settings.build())
    say(result="connected")
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            say(result=await run(service, group, json.loads(line)))
        except NacosException as error:
            say(error=str(error))
    await service.shutdown()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
