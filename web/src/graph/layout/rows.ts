import type { Node } from "../../api/types";
import { grouped } from "../../groups";
import {
  type Box,
  GROUP_MARGIN,
  groupOf,
  type Layout,
  ROW_HEIGHT,
  sizeOf,
  SPACING,
} from "./geometry";
import type { Order } from "./order";

/** Of the whole picture, about that of the space for it. */
const ASPECT = 2;

/** The longest path to each node. One without causes stands right above its first effect. */
function ranksOf({ downward, arrows }: Order): Map<string, number> {
  const below = new Map(downward.map((id) => [id, [] as string[]]));
  for (const { upper, lower } of arrows) below.get(upper)!.push(lower);
  const ranks = new Map(downward.map((id) => [id, 0]));
  for (const id of downward) {
    for (const lower of below.get(id)!) {
      ranks.set(lower, Math.max(ranks.get(lower)!, ranks.get(id)! + 1));
    }
  }
  for (const id of downward.filter((id) => ranks.get(id) === 0 && below.get(id)!.length > 0)) {
    const first = below.get(id)!.reduce((least, it) => Math.min(least, ranks.get(it)!), Infinity);
    ranks.set(id, first - 1);
  }
  return ranks;
}

/** For thousands of nodes: each rank is set like a paragraph, in time order, in its group's column. */
export function rows(order: Order): Layout {
  const ranks = ranksOf(order);
  const sizes = new Map(order.inTime.map((node) => [node.id, sizeOf(node)]));
  const lengthOf = (nodes: Node[]): number =>
    nodes.reduce((sum, { id }) => sum + sizes.get(id)!.width + SPACING, 0);
  const total = lengthOf(order.inTime);
  const [whole, columns] = [
    Math.sqrt(total * ROW_HEIGHT * ASPECT),
    new Map<string, [number, number]>(),
  ];
  let left = 0;
  for (const [group, nodes] of [...grouped(order.inTime, groupOf)].sort(([a], [b]) =>
    a < b ? -1 : 1,
  )) {
    const width = Math.max(480, (whole * lengthOf(nodes)) / total);
    columns.set(group, [left, width]);
    left += width + 5 * GROUP_MARGIN;
  }

  const boxes = new Map<string, Box>();
  const byRank = [...grouped(order.inTime, ({ id }) => ranks.get(id)!)].sort(([a], [b]) => a - b);
  let top = 0;
  for (const [, rank] of byRank) {
    let lines = 1;
    for (const [group, nodes] of grouped(rank, groupOf)) {
      const [start, width] = columns.get(group)!;
      let [x, line] = [Math.max(0, (width - lengthOf(nodes)) / 2), 0];
      for (const { id } of nodes) {
        const size = sizes.get(id)!;
        if (x + size.width > width) [x, line] = [0, line + 1];
        boxes.set(id, { ...size, x: start + x + size.width / 2, y: top + line * ROW_HEIGHT });
        x += size.width + SPACING;
      }
      lines = Math.max(lines, line + 1);
    }
    top += lines * ROW_HEIGHT;
  }
  return { boxes, routes: new Map() };
}
