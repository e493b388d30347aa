// Drives the Node SDK, by the protocol of ../README.md.

import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";

// All processes that have the same port share the client of the first, whatever their own settings.
const probe = createServer().listen(0, "127.0.0.1");
await once(probe, "listening");
process.env.NODE_CLUSTER_CLIENT_PORT = probe.address().port;
await once(probe.close(), "close");
const { default: nacos } = await import("nacos");

const [servers, group, directory, more] = process.argv.slice(2);
const { username, password, context_path: contextPath, tls, naming } = JSON.parse(more);
const say = (fields) => console.log(JSON.stringify(fields));

function configCommands() {
  const client = new nacos.NacosConfigClient({
    serverAddr: servers.split(",").map((server) => server.replace("https://", "")),
    cacheDir: directory,
    ssl: Boolean(tls),
    username,
    password,
    ...(contextPath && { contextPath: contextPath.replace(/^\//, "") }),
  });
  client.on("error", (error) => console.error(error.message));
  return {
    get: async ({ data_id }) => (await client.getConfig(data_id, group)) ?? "",
    publish: ({ data_id, content }) => client.publishSingle(data_id, group, content),
    remove: ({ data_id }) => client.remove(data_id, group),
    listen: ({ data_id }) => {
      client.subscribe({ dataId: data_id, group }, (content) => say({ heard: content ?? "" }));
      return true;
    },
  };
}

async function namingCommands() {
  const logger = new console.Console(process.stderr);
  const client = new nacos.NacosNamingClient({ logger, serverList: servers, username, password });
  client.on("error", (error) => console.error(error.message));
  await client.ready();
  const ports = (hosts) => hosts.filter((host) => host.healthy).map((host) => host.port);
  return {
    register: async ({ service, ip, port }) => (await client.registerInstance(service, { ip, port }, group)) ?? true,
    deregister: async ({ service, ip, port }) => (await client.deregisterInstance(service, { ip, port }, group)) ?? true,
    subscribe: ({ service }) => {
      client.subscribe({ serviceName: service, groupName: group }, (hosts) => say({ heard: ports(hosts).sort().join() }));
      return true;
    },
  };
}

const commands = naming ? await namingCommands() : configCommands();
say({ result: "connected" });
for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  try {
    say({ result: await commands[command.do](command) });
  } catch (error) {
    say({ error: error.message });
  }
}
process.exit();
