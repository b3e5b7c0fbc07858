// TestClientsRunOutOfCredit runs this as an account that has none.
import assert from "node:assert/strict";

import { client, shape } from "./helpers.mjs";

await assert.rejects(client.createSandbox({ shape }), { name: "CreateosSandboxPaymentRequiredError", statusCode: 402, message: /top-up/ });
