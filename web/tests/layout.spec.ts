// Tests the graph layouts and the timeline's scale on generated data, without a browser.

import { expect, test } from "@playwright/test";
import { boundingBox, computeLayout, extendLayout, groupKey, overlaps } from "../src/graph/layout";
import { buildScale } from "../src/time/scale";
import { mergeAnswers } from "../src/trace/merge";

const time = (ms) => new Date(ms).toISOString().replace("Z", "000000Z");

/**
 * Returns a seeded random graph on two hosts. A larger one starts with the same nodes and edges.
 */
function randomGraph(size, hasCycles) {
  let seed = 1;
  const randomBelow = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const nodes = [];
  const edges = [];
  const edge = (cause, effect) => ({
    cause: `${cause}`,
    effect: `${effect}`,
    start: time(edges.length),
  });
  for (let id = 0; id < size; id++) {
    const container = ["", "one", "two"][randomBelow(3)];
    nodes.push({
      id: `${id}`,
      label: "x".repeat(randomBelow(40)),
      host: `host${randomBelow(2)}`,
      container,
    });
    if (id === 0) continue;
    const first = edge(randomBelow(id), id);
    const second = hasCycles ? edge(id, randomBelow(id)) : edge(randomBelow(id), id);
    edges.push(first, second);
  }
  return mergeAnswers([{ nodes, edges }]);
}

function countOverlaps(boxes) {
  return boxes.filter((box, index) => boxes.slice(0, index).some((other) => overlaps(box, other)))
    .length;
}

for (const size of [40, 600]) {
  test(`of ${size} nodes, causes lie above effects, and groups apart`, () => {
    const graph = randomGraph(size, false);
    const { boxes } = computeLayout(graph);
    const links = [...graph.links.values()];
    expect(links.filter(({ cause, effect }) => boxes.get(cause).y >= boxes.get(effect).y)).toEqual(
      [],
    );
    const nodes = [...graph.nodes.values()];
    const frame = (group) =>
      boundingBox(
        nodes.filter((node) => groupKey(node) === group).map((node) => boxes.get(node.id)),
      );
    const containers = new Set(nodes.filter((node) => node.container).map(groupKey));
    expect(countOverlaps([...containers].map(frame))).toBe(0);
  });

  test(`${size} nodes with cycles stay in place when more are added`, () => {
    const first = computeLayout(randomGraph(size, true));
    const boxes = [...extendLayout(first, randomGraph(2 * size, true)).boxes];
    expect(boxes).toHaveLength(2 * size);
    expect(boxes.slice(0, size)).toEqual([...first.boxes]);
    expect(countOverlaps(boxes.map(([, box]) => box))).toBe(0);
  });
}

test("a day's pause takes little of the timeline", () => {
  const burst = [0, 10, 20, 30, 40].map((ms) => 86_400_000 + ms);
  const { positions, pauses } = buildScale([0, ...burst].map(time));
  expect(pauses.map(({ ms }) => ms)).toEqual([86_400_000]);
  expect(positions[1]).toBeLessThan(0.1);
  expect(positions[3]).toBeCloseTo((positions[1] + 1) / 2);
});
