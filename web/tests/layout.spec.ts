import { expect, test } from "@playwright/test";
import { arrange, groupOf, grow, hull, overlaps } from "../src/graph/layout";
import { scaleOf } from "../src/time/scale";
import { merge } from "../src/trace/scene";

const time = (ms) => new Date(ms).toISOString().replace("Z", "000000Z");

function sceneOf(size, hasCircles) {
  let seed = 1;
  const below = (most) => (seed = (seed * 48271) % 2147483647) % most;
  const [nodes, edges] = [[], []];
  const edge = (cause, effect) => ({
    cause: `${cause}`,
    effect: `${effect}`,
    start: time(edges.length),
  });
  for (let id = 0; id < size; id++) {
    const container = ["", "one", "two"][below(3)];
    nodes.push({ id: `${id}`, label: "x".repeat(below(40)), host: `host${below(2)}`, container });
    if (id > 0)
      edges.push(edge(below(id), id), hasCircles ? edge(id, below(id)) : edge(below(id), id));
  }
  return merge([{ nodes, edges }]);
}

function clashes(boxes) {
  return boxes.filter((box, at) => boxes.slice(0, at).some((other) => overlaps(box, other))).length;
}

for (const size of [40, 600]) {
  test(`of ${size} nodes, causes lie above effects, and groups apart`, () => {
    const scene = sceneOf(size, false);
    const { boxes } = arrange(scene);
    const links = [...scene.links.values()];
    expect(links.filter(({ cause, effect }) => boxes.get(cause).y >= boxes.get(effect).y)).toEqual(
      [],
    );
    const all = [...scene.nodes.values()];
    const frame = (group) =>
      hull(all.filter((it) => groupOf(it) === group).map((it) => boxes.get(it.id)));
    expect(clashes([...new Set(all.filter((it) => it.container).map(groupOf))].map(frame))).toBe(0);
  });

  test(`${size} nodes in circles stay in place as more come`, () => {
    const first = arrange(sceneOf(size, true));
    const boxes = [...grow(first, sceneOf(2 * size, true)).boxes];
    expect(boxes).toHaveLength(2 * size);
    expect(boxes.slice(0, size)).toEqual([...first.boxes]);
    expect(clashes(boxes.map(([, box]) => box))).toBe(0);
  });
}

test("a day's pause takes little of the timeline", () => {
  const burst = [0, 10, 20, 30, 40].map((ms) => 86_400_000 + ms);
  const { places, pauses } = scaleOf([0, ...burst].map(time));
  expect(pauses.map(({ ms }) => ms)).toEqual([86_400_000]);
  expect(places[1]).toBeLessThan(0.1);
  expect(places[3]).toBeCloseTo((places[1] + 1) / 2);
});
