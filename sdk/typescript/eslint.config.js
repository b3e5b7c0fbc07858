// sdk.mk runs eslint from the repository's root, so that it takes in the examples.
import { fileURLToPath } from "node:url";

import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const globals = ["AbortController", "AbortSignal", "Blob", "Buffer", "URL", "console", "process"];

export default defineConfig(
  { ignores: ["**/dist", "**/generated"] },
  js.configs.recommended,
  {
    files: ["**/*.js"],
    extends: [typescript.configs.recommended],
    languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) },
  },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: "tsconfig.json", tsconfigRootDir: fileURLToPath(new URL(".", import.meta.url)) } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
  { rules: { "@typescript-eslint/no-unused-vars": ["error", { varsIgnorePattern: "^_$" }] } },
);
