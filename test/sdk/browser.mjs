// Has Playwright drive the Chromium at CDP_URL, and saves a picture of PAGE_URL as SCREENSHOT.
import assert from "node:assert/strict";
import console from "node:console";
import dns from "node:dns";
import process from "node:process";

import { chromium } from "playwright-core";

const { CDP_URL, PAGE_URL, SCREENSHOT } = process.env;
assert.match(CDP_URL, /^http:\/\/[\w-]+\.localhost:\d+/);
const timeout = 150_000;

// Node leaves names under .localhost to the system's resolver, and the tests' namespace has none for them.
const { lookup } = dns.promises;
dns.promises.lookup = (name, options) => lookup(name.endsWith(".localhost") ? "127.0.0.1" : name, options);

const browser = await chromium.connectOverCDP(CDP_URL, { timeout });
const page = await browser.newPage({ viewport: { width: 320, height: 200 } });
page.setDefaultTimeout(timeout);
await page.goto(PAGE_URL);
assert.equal(await page.title(), "from a script");
await page.screenshot({ path: SCREENSHOT });
await browser.close();
console.log("all checks passed");
