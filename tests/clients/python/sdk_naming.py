"""As sdk.py, for service discovery."""

import asyncio
import json
import sys
from typing import Any

from v2.nacos import (
    ClientConfigBuilder,
    DeregisterInstanceParam,
    Instance,
    ListServiceParam,
    NacosException,
    NacosNamingService,
    RegisterInstanceParam,
    SubscribeServiceParam,
)


def say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


async def on_change(instances: list[Instance]) -> None:
    say(heard=",".join(map(str, sorted(one.port for one in instances if one.healthy))))


async def run(naming: NacosNamingService, group: str, command: dict[str, Any]) -> object:
    action = command.pop("do")
    fields = {"service_name": command.pop("service"), "group_name": group, **command}
    match action:
        case "register":
            return await naming.register_instance(RegisterInstanceParam(**fields))
        case "deregister":
            return await naming.deregister_instance(DeregisterInstanceParam(**fields))
        case "subscribe":
            await naming.subscribe(SubscribeServiceParam(subscribe_callback=on_change, **fields))
            return True
        case "services":
            return (await naming.list_services(ListServiceParam(group_name=group))).services
    raise ValueError(f"there is no command {action!r}")


async def main(servers: str, group: str, directory: str, more: str) -> None:
    given = json.loads(more)
    settings = ClientConfigBuilder().server_address(servers).log_dir(directory).cache_dir(directory)
    settings.username(given["username"]).password(given["password"])
    naming = await NacosNamingService.create_naming_service(settings.build())
    say(result="connected")
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            say(result=await run(naming, group, json.loads(line)))
        except NacosException as error:
            say(error=str(error))
    await naming.shutdown()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
