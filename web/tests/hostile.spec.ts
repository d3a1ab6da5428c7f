import { expect } from "@playwright/test";
import { button, checkAccess, exported, nodes, pick, test } from "./harness";

const NAME = '<img src=x onerror=alert(1)>\u202egpj.exe\u001b[2J\n"&amp;  \\n';
const SHOWN = '<img src=x onerror=alert(1)>\\xe2\\x80\\xaegpj.exe\\x1b[2J\\x0a"&amp;  \\\\n';

function auditLog() {
  const hex = (text) => Buffer.from(text).toString("hex").toUpperCase();
  const stamp = (serial) => `msg=audit(1700000000.${100 + serial}:${serial}):`;
  const call = (serial, rest) =>
    `type=SYSCALL ${stamp(serial)} arch=c000003e success=yes ${rest} ppid=1 pid=20 uid=0 euid=0 comm="cp" exe="/bin/cp"`;
  return [
    call(1, "syscall=59 exit=0 a0=0"),
    `type=EXECVE ${stamp(1)} argc=2 a0="cp" a1=${hex(NAME)}`,
    `type=PATH ${stamp(1)} item=0 name="/bin/cp" inode=5 dev=08:01 mode=0100755 nametype=NORMAL`,
    "a line of something else",
    call(50, "syscall=2 exit=3 a0=0 a1=41"),
    `type=PATH ${stamp(50)} item=0 name=${hex(`/tmp/${NAME}`)} inode=6 dev=08:01 mode=0100644 nametype=CREATE`,
  ].join("\n");
}

test("a dropped log is imported, and its names stay text everywhere", async ({
  page,
  server,
}, info) => {
  const reply = await page.goto(server.link());
  expect(reply.headers()["content-security-policy"]).toMatch(/^default-src 'none'(?!.*unsafe)/);
  await expect(page.getByText("Nothing is recorded yet")).toBeVisible();
  await checkAccess(page);
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "audit.log"));
    return transfer;
  }, auditLog());
  await page.getByLabel("Host", { exact: true }).fill("<b>web2");
  await page.dispatchEvent("main", "drop", { dataTransfer });
  await expect(page.getByText("2 events of auditd from <b>web2")).toContainText("skipped 1 line");
  await expect(button(page, "1 gap")).toBeVisible();

  const check = async (where = "main") => {
    await expect.poll(() => page.locator(where).evaluate((it) => it.textContent)).toContain(SHOWN);
    expect(
      await page.evaluate("document.title + document.documentElement.textContent"),
    ).not.toMatch(/\u202e|\p{Cc}\[2J/u);
    await expect(page.locator("img[src=x], b")).toHaveCount(0);
  };
  await page.getByRole("combobox").fill("onerror");
  await check("#suggestions");
  await page.getByRole("combobox").press("Enter");
  await page.getByText("2 matches").waitFor();
  await check();
  await page.getByRole("link", { name: "/tmp/" }).click();
  await check(".side");
  await expect(button(page, "1 gap")).toBeVisible();
  await nodes(page, /^File/).click();
  await check(".side");
  for (const tab of ["Process tree", "Events", "Graph"]) {
    await pick(page, tab);
    await check(".surface");
  }

  const files = { Report: "report.html", SVG: "graph.svg" };
  for (const [name, file] of Object.entries(files))
    await exported(page, name, info.outputPath(file));
  for (const file of Object.values(files)) {
    await page.goto(`file://${info.outputPath(file)}`);
    await check(":root");
  }
});
