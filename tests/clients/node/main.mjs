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
const { username, password, context_path: contextPath, tls } = JSON.parse(more);
const client = new nacos.NacosConfigClient({
  serverAddr: servers.split(",").map((server) => server.replace("https://", "")),
  cacheDir: directory,
  ssl: Boolean(tls),
  username,
  password,
  ...(contextPath && { contextPath: contextPath.replace(/^\//, "") }),
});
client.on("error", (error) => console.error(error.message));

const say = (fields) => console.log(JSON.stringify(fields));

const commands = {
  get: async ({ data_id }) => (await client.getConfig(data_id, group)) ?? "",
  publish: ({ data_id, content }) => client.publishSingle(data_id, group, content),
  remove: ({ data_id }) => client.remove(data_id, group),
  listen: ({ data_id }) => {
    client.subscribe({ dataId: data_id, group }, (content) => say({ heard: content ?? "" }));
    return true;
  },
};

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
