// A real server on a store of its own, and a page that fails its test on any console error.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { test as base, expect } from "@playwright/test";
import axe from "axe-core";

export const ROOT = new URL("../../", import.meta.url).pathname;
export const BINARY = `${ROOT}target/release/backtrail`;

export const test = base.extend({
  // eslint-disable-next-line no-empty-pattern
  async server({}, use) {
    const data = mkdtempSync(`${tmpdir()}/backtrail-web-`);
    const run = (words, input?) =>
      execFileSync(BINARY, ["--data", data, ...words], {
        input,
        encoding: "utf8",
        maxBuffer: 1 << 30,
      });
    const words = ["--data", data, "serve", "--listen", "127.0.0.1:0", "--format", "json"];
    const child = spawn(BINARY, words, { stdio: ["ignore", "pipe", "inherit"] });
    const exit = once(child, "exit");
    const [greeting] = await once(createInterface(child.stdout), "line");
    const { url, sign_in } = JSON.parse(greeting);
    const stop = () => child.kill("SIGKILL") && exit;
    await use({ url, data, run, stop, link: (query = "") => sign_in.replace("#", `${query}#`) });
    await stop();
    rmSync(data, { recursive: true });
  },
  errors: [
    async ({ context, server }, use) => {
      const errors = [];
      context.on(
        "console",
        (it) => ["error", "warning"].includes(it.type()) && errors.push(it.text()),
      );
      context.on("weberror", (it) => errors.push(it.error().stack));
      context.on("dialog", (it) => errors.push("a dialog") && it.dismiss());
      context.on("request", (it) => {
        const isOwn = it.url().startsWith(server.url) || /^(blob|file):/.test(it.url());
        if (!isOwn) errors.push(`a request for ${it.url()}`);
      });
      await use(errors);
      expect(errors).toEqual([]);
    },
    { auto: true },
  ],
});

export function withDemo(server) {
  server.run(["import", "--host", "web1", `${ROOT}packaging/scripts/demo.btl`]);
  server.run(["enrich", `${ROOT}packaging/scripts/demo-alert.json`]);
}

export async function checkAccess(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate("axe.run({ preload: false })");
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  expect(serious.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary])).toEqual([]);
}

export const nodes = (page, name?) => page.locator(".graph").getByRole("option", { name });
export const button = (page, name) => page.getByRole("button", { name });
export const pick = (page, name) => page.getByRole("radio", { name, exact: true }).click();

/** By id, where each node is. */
export function places(page) {
  const place = (all) => all.map((node) => [node.dataset.node, node.getAttribute("transform")]);
  return nodes(page).evaluateAll(place).then(Object.fromEntries);
}

export async function exported(page, name, path) {
  const menu = button(page, "Export");
  if ((await menu.getAttribute("aria-expanded")) === "false") await menu.click();
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, name).click()]);
  await download.saveAs(path);
  return readFileSync(path);
}
