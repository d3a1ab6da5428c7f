// Measures the time from opening a large trace's URL until its picture is painted, and compares it
// with Graphviz on the same trace.

import { execFileSync } from "node:child_process";
import { expect } from "@playwright/test";
import { ROOT, test } from "../tests/harness";

const NODES = 5000;
const ROUNDS = 5;

async function measureSeconds(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

test("draw", async ({ page, server }) => {
  const log = `${server.dataDir}/busy.btl`;
  const generateArgs = ["generate", "--edges", "300000", "-o", log];
  const { hub } = JSON.parse(
    execFileSync(`${ROOT}target/release/backtrail-bench`, generateArgs).toString(),
  );
  server.run(["import", log]);
  const exportTrace = (format: string): string =>
    server.run(["forward", hub, "--max-nodes", `${NODES}`, "--format", format]);
  // A screenshot waits for the frame to be painted.
  const waitUntilPainted = async (selector: string): Promise<void> => {
    await page.locator(selector).first().waitFor({ state: "attached" });
    await page.screenshot({ type: "jpeg" });
  };

  const overviewSeconds = [] as number[];
  const zoomSeconds = [] as number[];
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto("about:blank");
    const link = server.signInLink(`?target=${hub}&direction=forward&view=full&max-nodes=${NODES}`);
    overviewSeconds.push(
      await measureSeconds(() =>
        page.goto(link).then(() => waitUntilPainted(".graph [data-outline]")),
      ),
    );
    await expect(page.locator(".graph [data-outline]")).toHaveAttribute("data-outline", `${NODES}`);
    zoomSeconds.push(
      await measureSeconds(() =>
        page
          .locator(".graph")
          .click()
          .then(() => waitUntilPainted("[data-node]")),
      ),
    );
  }
  const input = exportTrace("dot");
  const graphvizSeconds = await measureSeconds(() =>
    execFileSync("sfdp", ["-Tsvg"], { input, maxBuffer: 1 << 30 }),
  );

  const median = (samples: number[]): number => samples.toSorted((a, b) => a - b)[ROUNDS >> 1];
  const summarize = (samples: number[]): string =>
    `${median(samples).toFixed(2)} s (slowest ${Math.max(...samples).toFixed(2)} s)`;
  console.log(
    `${NODES} nodes and ${JSON.parse(exportTrace("json")).edges.length} edges, median of ${ROUNDS}`,
  );
  console.log(
    `drawn in ${summarize(overviewSeconds)}; then labelled up close in ${summarize(zoomSeconds)}`,
  );
  console.log(
    `Graphviz's sfdp takes ${graphvizSeconds.toFixed(2)} s, ${(graphvizSeconds / median(overviewSeconds)).toFixed(1)} times as long`,
  );
});
