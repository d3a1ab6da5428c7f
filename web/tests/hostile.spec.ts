// Tests that markup and control characters in recorded names stay harmless text, on every page and
// in the exports.

import { expect } from "@playwright/test";
import { button, checkAccessibility, downloadExport, nodes, pickRadio, test } from "./harness";

const HOSTILE_NAME = '<img src=x onerror=alert(1)>\u202egpj.exe\u001b[2J\n"&amp;  \\n';
const ESCAPED_NAME = '<img src=x onerror=alert(1)>\\xe2\\x80\\xaegpj.exe\\x1b[2J\\x0a"&amp;  \\\\n';

/**
 * Returns an audit log that has the hostile name as an argument and in a path. It also has a line
 * that is no audit record, and a jump in the serial numbers, which makes a gap.
 */
function auditLog() {
  const hex = (text) => Buffer.from(text).toString("hex").toUpperCase();
  const stamp = (serial) => `msg=audit(1700000000.${100 + serial}:${serial}):`;
  const syscallRecord = (serial, fields) =>
    `type=SYSCALL ${stamp(serial)} arch=c000003e success=yes ${fields} ppid=1 pid=20 uid=0 euid=0 comm="cp" exe="/bin/cp"`;
  return [
    syscallRecord(1, "syscall=59 exit=0 a0=0"),
    `type=EXECVE ${stamp(1)} argc=2 a0="cp" a1=${hex(HOSTILE_NAME)}`,
    `type=PATH ${stamp(1)} item=0 name="/bin/cp" inode=5 dev=08:01 mode=0100755 nametype=NORMAL`,
    "a line of something else",
    syscallRecord(50, "syscall=2 exit=3 a0=0 a1=41"),
    `type=PATH ${stamp(50)} item=0 name=${hex(`/tmp/${HOSTILE_NAME}`)} inode=6 dev=08:01 mode=0100644 nametype=CREATE`,
  ].join("\n");
}

test("a dropped log is imported, and its names stay text everywhere", async ({
  page,
  server,
}, testInfo) => {
  const response = await page.goto(server.signInLink());
  expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'(?!.*unsafe)/);
  await expect(page.getByText("Nothing is recorded yet")).toBeVisible();
  await checkAccessibility(page);
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "audit.log"));
    return transfer;
  }, auditLog());
  await page.getByLabel("Host", { exact: true }).fill("<b>web2");
  await page.dispatchEvent("main", "drop", { dataTransfer });
  await expect(page.getByText("2 events of auditd from <b>web2")).toContainText("skipped 1 line");
  await expect(button(page, "1 gap")).toBeVisible();

  const expectEscaped = async (selector = "main") => {
    await expect
      .poll(() => page.locator(selector).evaluate((element) => element.textContent))
      .toContain(ESCAPED_NAME);
    expect(
      await page.evaluate("document.title + document.documentElement.textContent"),
    ).not.toMatch(/\u202e|\p{Cc}\[2J/u);
    await expect(page.locator("img[src=x], b")).toHaveCount(0);
  };
  await page.getByRole("combobox").fill("onerror");
  await expectEscaped("#suggestions");
  await page.getByRole("combobox").press("Enter");
  await page.getByText("2 matches").waitFor();
  await expectEscaped();
  await page.getByRole("link", { name: "/tmp/" }).click();
  await expectEscaped(".side");
  await expect(button(page, "1 gap")).toBeVisible();
  await nodes(page, /^File/).click();
  await expectEscaped(".side");
  for (const tab of ["Process tree", "Events", "Graph"]) {
    await pickRadio(page, tab);
    await expectEscaped(".surface");
  }

  const files = { Report: "report.html", SVG: "graph.svg" };
  for (const [name, file] of Object.entries(files))
    await downloadExport(page, name, testInfo.outputPath(file));
  for (const file of Object.values(files)) {
    await page.goto(`file://${testInfo.outputPath(file)}`);
    await expectEscaped(":root");
  }
});
