import { addTo } from "../../groups";
import type { Graph } from "../../trace/scene";
import {
  type Box,
  type Layout,
  overlaps,
  type Point,
  ROW_HEIGHT,
  sizeOf,
  SPACING,
} from "./geometry";

const STEP = 30;
/** This many steps aside are as far as one row. */
const STEPS_TO_ROW = 12;

/** Places above or below a point, the nearest first. */
function* placesFrom({ x, y }: Point, sign: number): Generator<Point, never> {
  for (let reach = 0; ; reach++) {
    for (let row = 0; row * STEPS_TO_ROW <= reach; row++) {
      const aside = STEP * (reach - row * STEPS_TO_ROW);
      for (const dx of [aside, -aside]) yield { x: x + dx, y: y + sign * (row + 1) * ROW_HEIGHT };
    }
  }
}

class Floor {
  private cells = new Map<string, Box[]>();

  private keys({ x, y, width, height }: Box): string[] {
    const ends = (centre: number, size: number): number[] =>
      [-1, 0, 1].map((side) => Math.floor((centre + (side * (size + SPACING)) / 2) / 400));
    return [...new Set(ends(x, width).flatMap((i) => ends(y, height).map((j) => `${i} ${j}`)))];
  }

  add(box: Box): void {
    for (const key of this.keys(box)) addTo(this.cells, key, box);
  }

  isFree(box: Box): boolean {
    const isInWay = (other: Box): boolean => overlaps(box, other, SPACING);
    return !this.keys(box).some((key) => this.cells.get(key)?.some(isInWay));
  }
}

/** Puts each new node near a neighbour, above it if it is a cause. No other node moves. */
export function grow(layout: Layout, { nodes, links }: Graph): Layout {
  const [boxes, floor] = [new Map(layout.boxes), new Floor()];
  const beside = new Map([...nodes.keys()].map((id) => [id, [] as [string, number][]]));
  for (const { cause, effect } of links.values()) {
    beside.get(cause)!.push([effect, 1]);
    beside.get(effect)!.push([cause, -1]);
  }
  boxes.forEach((box) => floor.add(box));
  const place = (id: string, places: Generator<Point, never>): void => {
    const size = sizeOf(nodes.get(id)!);
    let box: Box;
    do box = { ...size, ...places.next().value };
    while (!floor.isFree(box));
    floor.add(box);
    boxes.set(id, box);
  };

  const queue = [...boxes.keys()];
  const rest = nodes.keys();
  for (let next = 0; ; next++) {
    while (next === queue.length) {
      const { value: id, done } = rest.next();
      if (done) return { boxes, routes: layout.routes };
      if (boxes.has(id)) continue;
      place(id, placesFrom({ x: 0, y: 0 }, -1));
      queue.push(id);
    }
    const anchor = boxes.get(queue[next]!)!;
    const [above, below] = [placesFrom(anchor, -1), placesFrom(anchor, 1)];
    for (const [id, sign] of beside.get(queue[next]!) ?? []) {
      if (boxes.has(id)) continue;
      place(id, sign < 0 ? above : below);
      queue.push(id);
    }
  }
}
