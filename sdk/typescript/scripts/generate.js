// Writes src/generated from api/openapi.json. With --check, it fails if that would change anything.
import { readFileSync, writeFileSync } from "node:fs";

import openapiTS, { astToString } from "openapi-typescript";

const HEADER = "// Code generated from api/openapi.json by `make generate-typescript`. DO NOT EDIT.\n\n";

// The server puts up with unknown fields and with null for a list. The types should invite neither.
function strict(key, value) {
  if (key === "additionalProperties" && value === true) return undefined;
  return key === "type" && Array.isArray(value) && value.includes("array") ? "array" : value;
}

const api = JSON.parse(readFileSync(new URL("../../../api/openapi.json", import.meta.url), "utf8"), strict);

const routes = [];
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    delete operation.responses.default; // always a Failure
    const parameters = operation.parameters ?? [];
    const body = operation.requestBody?.content["application/json"]?.schema.$ref.split("/").at(-1);
    const route = {
      method: method.toUpperCase(),
      path,
      query: parameters.filter((one) => one.in === "query").map((one) => one.name),
      fields: Object.keys(api.components.schemas[body]?.properties ?? {}),
      headers: parameters.filter((one) => one.in === "header").map((one) => one.name),
      type: Object.keys(operation.requestBody?.content ?? {})[0] ?? "",
    };
    routes.push(`  ${JSON.stringify(operation.operationId)}: ${JSON.stringify(route)},\n`);
  }
}

const types = (await openapiTS(api)).filter((node) => ["components", "operations"].includes(node.name?.text));
const files = { "schema.ts": astToString(types), "routes.ts": `export const routes = {\n${routes.join("")}};\n` };

for (const [name, text] of Object.entries(files)) {
  const file = new URL(`../src/generated/${name}`, import.meta.url);
  if (!process.argv.includes("--check")) {
    writeFileSync(file, HEADER + text);
  } else if (readFileSync(file, "utf8") !== HEADER + text) {
    console.error(`src/generated/${name} is stale; run \`make generate-typescript\``);
    process.exitCode = 1;
  }
}
