// Drives the console in headless Chromium. console_test.go has made the accounts, and ann's sandbox and template.
import assert from "node:assert/strict";
import console from "node:console";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import process from "node:process";

import { chromium } from "playwright-core";

const { MAYFLY_URL, MAYFLY_API_KEY, ANN_KEY, BOB_KEY, MARKUP, PICTURES } = process.env;
const home = `${MAYFLY_URL}/console/`;
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(120_000);

const faults = [];
const questions = [];
let agree = true;
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.text().includes("Content Security Policy") && page.url().startsWith(home) && faults.push(message.text()));
page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || faults.push(`a request for ${request.url()}`));
page.on("dialog", (dialog) => {
  (dialog.type() === "confirm" ? questions : faults).push(dialog.message());
  return agree ? dialog.accept() : dialog.dismiss();
});

const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
const press = (name) => page.getByRole("button", { name, exact: true }).first().click();

// Waits for a page to have some texts, and checks that it fits a desk and a phone.
async function shows(name, ...texts) {
  for (const text of texts) await page.locator("main").getByText(text).first().waitFor();
  await page.waitForLoadState();
  assert.equal(await page.locator(".injected").count(), 0, `${name} has taken text for HTML`);
  for (const [width, colorScheme] of [[390, "light"], [1280, "dark"], [1280, "light"]]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    const [overflow, background] = await page.evaluate("[document.documentElement.scrollWidth - innerWidth, getComputedStyle(document.body).backgroundColor]");
    assert.ok(overflow <= 0, `${name} is ${overflow} px too wide for ${width}`);
    assert.equal(Number(background.match(/\d+/)[0]) < 128, colorScheme === "dark");
    if (PICTURES) await page.screenshot({ path: `${PICTURES}/${name}-${width}-${colorScheme}.png`, fullPage: true });
  }
}

async function signIn(key) {
  await page.getByLabel("API key").fill(key);
  await press("Sign in");
}

async function aNewAccountIsToldWhatToDo() {
  await page.goto(`${home}templates`);
  await shows("sign-in", "admin.key");
  await signIn("mf_wrong");
  await shows("sign-in-refused", "not an API key of this server");
  await signIn(BOB_KEY);
  await shows("no-templates", "No templates yet", "mayfly template build");
  await follow("Sandboxes");
  await shows("no-sandboxes", "No sandboxes yet", "mayfly sandbox create");
  await follow("Usage");
  await shows("no-usage", "Nothing has run", "starting credits");
  await page.goto(`${home}accounts`);
  await shows("forbidden", "for operators");
  assert.equal(await page.evaluate("document.cookie + localStorage.length"), "0");
  await press("Sign out");
}

async function theButtonsWork() {
  await signIn(ANN_KEY);
  await shows("sandboxes", `note=${MARKUP}`, "of 10");
  await follow(`note=${MARKUP}`);
  await page.waitForURL(/q=note/);
  assert.equal(await page.getByLabel("Search").inputValue(), `note=${MARKUP}`);
  await follow("first");
  await page.locator(".plot .curve").nth(1).waitFor({ state: "attached" }); // the page refreshes itself
  await shows("sandbox", `/root/${MARKUP}`, "onerror=alert(1) class=injected><b class=injected>'", "exit 3", "a.test");
  await press("Pause");
  await shows("paused", "first is paused.");
  await press("Resume");
  await page.getByText("first is running again.").waitFor();
  await press("Fork");
  await shows("fork", "is the new fork.");
  assert.equal(await page.locator(".tree li li [aria-current]").count(), 1);
  await follow("first");
  await page.getByRole("heading", { name: "first" }).waitFor();
  agree = false;
  await press("Destroy");
  agree = true;
  await press("Destroy");
  await shows("destroyed", "first has been destroyed.");
  assert.deepEqual(questions.splice(0).map((text) => text.split("?")[0]), ["Destroy first", "Destroy first"]);
  await follow("Sandboxes");
  await page.getByLabel("Search").fill(MARKUP);
  await page.keyboard.press("Enter");
  await shows("no-match", "Nothing matches", MARKUP);
}

async function theOtherPagesKeepTextAsText() {
  await follow("Templates");
  await shows("templates", "failed");
  await follow("broken");
  await shows("template", "Build log", "a.test does not answer as a container registry", `RUN echo ${MARKUP}`);
  await follow("Usage");
  await shows("usage", "Credits spent", "s-1vcpu-1gb", `=${MARKUP}`);
  const [download] = await Promise.all([page.waitForEvent("download"), follow("Export CSV")]);
  const csv = await readFile(await download.path(), "utf8");
  assert.match(csv, /,"'=cmd\|=a note=/);
  assert.doesNotMatch(csv, /(^|,)"?=/m);
  await follow("Hosts");
  await shows("hosts", "Sandboxes running");
  await follow("Audit log");
  await shows("audit", "destroy-sandbox", "top-up", "onerror=alert(1)");
}

async function anotherSiteCanDoNothing() {
  // One origin is on the same site, as a sandbox's URL may be, and so is sent the cookie.
  const other = createServer((_, response) => {
    response.setHeader("Content-Type", "text/html");
    response.end(`<form method="post" action="${home}keys"><button name="name" value="stolen">Win</button></form><iframe src="${home}keys"></iframe>`);
  }).listen(0, "127.0.0.1");
  await once(other, "listening");
  await page.goto(`http://127.0.0.1:${other.address().port}/`);
  assert.doesNotMatch(await page.frames()[1].content(), /API keys/);
  for (const url of [`${home}keys`, `${MAYFLY_URL}/v1/keys`]) {
    assert.equal(await page.evaluate(`fetch("${url}", { credentials: "include" }).then(() => "read", () => "refused")`), "refused");
  }
  await press("Win");
  await page.getByText("came from another site").waitFor();
  other.close().closeAllConnections();
}

async function aRevokedKeyEndsItsSession() {
  await page.goto(`${home}keys`);
  await page.getByLabel("Name").fill(MARKUP);
  await press("Create key");
  await shows("keys", "It cannot be shown again", MARKUP);
  const key = await page.locator("[data-secret] code").textContent();
  await page.reload();
  assert.deepEqual(await page.locator("tbody b").allTextContents(), [MARKUP, "first key"]);
  assert.ok(!(await page.content()).includes(key));
  await press("Sign out");
  await signIn(key);
  await follow("Keys");
  await press("Revoke");
  await page.waitForURL(/sign-in/);
  assert.ok(questions[0].includes(MARKUP));
}

async function anOperatorSeesEveryAccount() {
  await signIn(MAYFLY_API_KEY);
  await follow("Accounts");
  await shows("accounts", "ann", "bob");
  await press("View");
  await shows("acting", "You are acting for ann", `note=${MARKUP}`);
  await press("Back to admin");
  await page.getByText("No sandboxes yet").waitFor();
}

try {
  for (const step of [aNewAccountIsToldWhatToDo, theButtonsWork, theOtherPagesKeepTextAsText, anotherSiteCanDoNothing, aRevokedKeyEndsItsSession, anOperatorSeesEveryAccount]) {
    await step();
  }
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(page.url(), await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
