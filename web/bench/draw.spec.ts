// Times a large trace from the address to the painted picture, beside Graphviz on the same trace.
import { execFileSync } from "node:child_process";
import { expect } from "@playwright/test";
import { ROOT, test } from "../tests/harness";

const [NODES, ROUNDS] = [5000, 5];

async function seconds(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

test("draw", async ({ page, server }) => {
  const log = `${server.data}/busy.btl`;
  const generate = ["generate", "--edges", "300000", "-o", log];
  const { hub } = JSON.parse(
    execFileSync(`${ROOT}target/release/backtrail-bench`, generate).toString(),
  );
  server.run(["import", log]);
  const trace = (format: string): string =>
    server.run(["forward", hub, "--max-nodes", `${NODES}`, "--format", format]);
  // A screenshot waits for the frame to be painted.
  const painted = async (selector: string): Promise<void> => {
    await page.locator(selector).first().waitFor({ state: "attached" });
    await page.screenshot({ type: "jpeg" });
  };

  const [whole, closer] = [[] as number[], [] as number[]];
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto("about:blank");
    const link = server.link(`?target=${hub}&direction=forward&view=full&max-nodes=${NODES}`);
    whole.push(await seconds(() => page.goto(link).then(() => painted(".graph [data-outline]"))));
    await expect(page.locator(".graph [data-outline]")).toHaveAttribute("data-outline", `${NODES}`);
    closer.push(
      await seconds(() =>
        page
          .locator(".graph")
          .click()
          .then(() => painted("[data-node]")),
      ),
    );
  }
  const input = trace("dot");
  const peer = await seconds(() => execFileSync("sfdp", ["-Tsvg"], { input, maxBuffer: 1 << 30 }));

  const median = (all: number[]): number => all.toSorted((a, b) => a - b)[ROUNDS >> 1];
  const show = (all: number[]): string =>
    `${median(all).toFixed(2)} s (slowest ${Math.max(...all).toFixed(2)} s)`;
  console.log(
    `${NODES} nodes and ${JSON.parse(trace("json")).edges.length} edges, median of ${ROUNDS}`,
  );
  console.log(`drawn in ${show(whole)}; then labelled up close in ${show(closer)}`);
  console.log(
    `Graphviz's sfdp takes ${peer.toFixed(2)} s, ${(peer / median(whole)).toFixed(1)} times as long`,
  );
});
