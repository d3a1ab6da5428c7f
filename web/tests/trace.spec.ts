// Tests the trace page on the demo recording: steps and undo, the timeline, the keyboard, the full
// view and errors.

import { expect } from "@playwright/test";
import {
  button,
  checkAccessibility,
  importDemo,
  nodePositions,
  nodes,
  pickRadio,
  ROOT,
  test,
} from "./harness";

test.beforeEach(async ({ page, server }) => {
  importDemo(server);
  await page.goto(server.signInLink("?target=net:203.0.113.9&view=story"));
  await button(page, "Fit").click();
});

test("nodes are hidden, pinned and joined by a path, and each step is undone", async ({ page }) => {
  const before = await nodePositions(page);
  const tar = nodes(page, /^Process, tar/);
  const { x, y } = await tar.boundingBox();
  await page.mouse.move(x + 30, y + 10);
  await page.mouse.down();
  await page.mouse.move(x - 90, y + 10, { steps: 3 });
  await page.mouse.up();
  await expect(tar).toHaveAccessibleName(/pinned/);
  await expect.poll(() => nodePositions(page)).not.toEqual(before);

  await nodes(page, /^File, customers.csv/).click();
  await button(page, "Path to").click();
  await nodes(page, /^Connection, 198.51.100.7/).click();
  await expect(page.getByText("No causal path was found")).toBeVisible();
  await button(page, "Path to").click();
  await nodes(page, /^File, update.sh/).click();
  await expect(page.getByText("Showing the paths")).toBeVisible();
  await expect(tar).toHaveAttribute("opacity", "0.3");
  await expect(nodes(page, /^Process, curl, -sSO/)).not.toHaveAttribute("opacity");

  await button(page, "Hide").click();
  await expect(nodes(page, /^File, update.sh/)).toHaveCount(0);
  await expect(page.getByText("1 hidden")).toBeVisible();
  for (let step = 0; step < 4; step++) await button(page, "Undo").click();
  await expect(button(page, "Undo")).toBeDisabled();
  await expect.poll(() => nodePositions(page)).toEqual(before);
});

test("brushing the timeline narrows every view", async ({ page }) => {
  const { x, y, width } = await page.locator(".track").boundingBox();
  await page.mouse.move(x + 2, y + 3);
  await page.mouse.down();
  await page.mouse.move(x + width / 6, y + 3, { steps: 3 });
  await page.mouse.up();
  await expect(page.getByText("outside the chosen time")).toBeVisible();
  await expect(nodes(page, /^Process, tar/)).toHaveCount(0);
  await nodes(page, /^Process, sh, -ec/).click();
  await button(page, "Path to").click();
  await nodes(page, /target/).click();
  await expect(page.getByText("that were found are hidden, or outside")).toBeVisible();
  await pickRadio(page, "Events");
  await expect(page.getByRole("table")).toContainText("started");
  await expect(page.getByRole("table")).not.toContainText("customers.csv");

  await page.getByRole("slider", { name: "Until" }).press("End");
  await page
    .getByRole("row", { name: "customers.csv" })
    .getByRole("button", { name: "was read by" })
    .click();
  await expect(page.getByRole("complementary")).toContainText(/customers.csv was read by tar.*\dZ/);
  await pickRadio(page, "Local");
  await expect(page.getByRole("complementary")).toContainText("+05:30");
  await checkAccessibility(page);
  await pickRadio(page, "Process tree");
  await expect(page.getByRole("row", { name: "tar (pid" })).toHaveAccessibleName(/level 2/);
  await checkAccessibility(page);
});

test("the keyboard is enough, in the dark too", async ({ page, context }) => {
  await button(page, "Dark theme").press("Enter");
  await page.keyboard.press("/");
  await page.keyboard.type("file:*/customers.csv");
  await expect(page.getByRole("listbox", { name: "Suggestions" })).toContainText("/customers.csv");
  await checkAccessibility(page);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(nodes(page, /customers.csv.*target/)).toBeVisible();
  for (const key of ["ArrowDown", "ArrowDown", "b", "Enter"])
    await page.locator(".graph").press(key);
  await expect(nodes(page, /^Process, tar/)).toHaveAttribute("aria-selected", "true");
  await expect(nodes(page, /^Process, sh/)).toBeVisible();

  await context.grantPermissions(["clipboard-read"]);
  await button(page, "Copy command").press("Enter");
  expect(await page.evaluate("navigator.clipboard.readText()")).toBe(
    "tar cf stage.tar customers.csv",
  );
  await checkAccessibility(page);
});

test("the full view has every node, and says when it is cut short", async ({ page, server }) => {
  const ids = (direction) =>
    JSON.parse(server.run([direction, "net:203.0.113.9", "--format", "json"])).nodes.map(
      (node) => node.id,
    );
  await pickRadio(page, "Full");
  await expect(nodes(page)).toHaveCount(new Set([...ids("back"), ...ids("forward")]).size);
  await expect(page.getByRole("complementary")).toContainText("Step by step");
  await pickRadio(page, "Units");
  await button(page, "blind spots").click();
  await expect(page.getByText("What the recordings never saw").locator("..")).toContainText("unit");

  await page.goto(`${server.url}/?target=net:203.0.113.9&view=full&direction=back&max-nodes=5`);
  await expect(nodes(page, /more$/).first()).toBeVisible();
  await button(page, "Cut short").click();
  await checkAccessibility(page);
  await button(page, "Trace up to 20 nodes").click();
  await expect(nodes(page)).toHaveCount(20);
});

test("errors name their cause", async ({ page, server, errors }) => {
  await page.goto(`${server.url}/?target=file:/no/such`);
  await expect(page.getByRole("alert")).toContainText("Nothing recorded matches file:/no/such");
  await checkAccessibility(page);
  await page.getByRole("link", { name: "Search instead" }).click();
  await expect(page.getByText("0 matches")).toBeVisible();

  server.run(["token", "revoke", "first-start"]);
  await page.getByRole("link", { name: "Backtrail" }).click();
  await expect(page.getByRole("alert")).toContainText("This token has been revoked");
  await checkAccessibility(page);
  await server.stop();
  await page.getByLabel("Token").fill("bt_other");
  await page.getByLabel("Token").press("Enter");
  await expect(page.getByRole("alert")).toContainText("The server does not answer");
  expect(errors.splice(0).filter((text) => !text.startsWith("Failed to load resource"))).toEqual(
    [],
  );
});

test("a trace that is opened again is fetched again, and the toolbar keeps the focus", async ({
  page,
  server,
}) => {
  await page.getByRole("link", { name: "Backtrail" }).click();
  server.run(["import", "--host", "web2", `${ROOT}packaging/scripts/demo.btl`]);
  await page.goBack();
  await expect(page.getByText("on 2 hosts")).toBeVisible();
  await page.getByRole("radio", { name: "Both" }).press("ArrowRight");
  await expect(nodes(page, /^Process, tar/)).toHaveCount(0);
  await expect(page.getByRole("radio", { name: "Effects" })).toBeFocused();
});
