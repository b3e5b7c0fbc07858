// The sandbox that the tests share, on a server that has no other. lifecycle.mjs destroys it.
import { client, shape } from "./helpers.mjs";

export const sandbox = await client.createSandbox({ shape, name: "from-node", region: "anywhere", envs: { GREETING: "héllo" }, ingress_enabled: true });
