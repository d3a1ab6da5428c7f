// The layout for graphs with up to thousands of nodes. Each host or container gets a column. In it,
// the nodes of each rank are placed in time order, and wrap like the words of a paragraph.

import type { Node } from "../../api/types";
import { groupBy } from "../../collections";
import type { Dag } from "./dag";
import {
  type Box,
  GROUP_MARGIN,
  groupKey,
  type Layout,
  NODE_SPACING,
  nodeSize,
  ROW_HEIGHT,
} from "./geometry";

/** The ratio of width to height that the picture aims for, which is about that of the canvas. */
const ASPECT_RATIO = 2;

/**
 * Returns each node's rank, which is the length of the longest path to it. A node without causes is
 * moved down to the rank just above its highest effect.
 */
function ranksOf({ topologicalOrder, arrows }: Dag): Map<string, number> {
  const below = new Map(topologicalOrder.map((id) => [id, [] as string[]]));
  for (const { upper, lower } of arrows) below.get(upper)!.push(lower);
  const ranks = new Map(topologicalOrder.map((id) => [id, 0]));
  for (const id of topologicalOrder) {
    for (const lower of below.get(id)!) {
      ranks.set(lower, Math.max(ranks.get(lower)!, ranks.get(id)! + 1));
    }
  }
  const sources = topologicalOrder.filter((id) => ranks.get(id) === 0 && below.get(id)!.length > 0);
  for (const id of sources) {
    let nearestRank = Infinity;
    for (const lower of below.get(id)!) nearestRank = Math.min(nearestRank, ranks.get(lower)!);
    ranks.set(id, nearestRank - 1);
  }
  return ranks;
}

export function rowLayout(dag: Dag): Layout {
  const ranks = ranksOf(dag);
  const sizes = new Map(dag.nodesByTime.map((node) => [node.id, nodeSize(node)]));
  const rowWidth = (nodes: Node[]): number =>
    nodes.reduce((sum, { id }) => sum + sizes.get(id)!.width + NODE_SPACING, 0);
  const totalRowWidth = rowWidth(dag.nodesByTime);
  const pictureWidth = Math.sqrt(totalRowWidth * ROW_HEIGHT * ASPECT_RATIO);

  // Sorting by key puts the columns of a host's containers beside the host's own.
  const groups = [...groupBy(dag.nodesByTime, groupKey)].sort(([a], [b]) => (a < b ? -1 : 1));
  const columns = new Map<string, { left: number; width: number }>();
  let left = 0;
  for (const [group, nodes] of groups) {
    const width = Math.max(480, (pictureWidth * rowWidth(nodes)) / totalRowWidth);
    columns.set(group, { left, width });
    left += width + 5 * GROUP_MARGIN;
  }

  const boxes = new Map<string, Box>();
  const byRank = [...groupBy(dag.nodesByTime, ({ id }) => ranks.get(id)!)].sort(
    ([a], [b]) => a - b,
  );
  let top = 0;
  for (const [, rankNodes] of byRank) {
    let lineCount = 1;
    for (const [group, nodes] of groupBy(rankNodes, groupKey)) {
      const column = columns.get(group)!;
      // Nodes that fit on one line are centred.
      let x = Math.max(0, (column.width - rowWidth(nodes)) / 2);
      let line = 0;
      for (const { id } of nodes) {
        const size = sizes.get(id)!;
        if (x + size.width > column.width) {
          x = 0;
          line += 1;
        }
        boxes.set(id, { ...size, x: column.left + x + size.width / 2, y: top + line * ROW_HEIGHT });
        x += size.width + NODE_SPACING;
      }
      lineCount = Math.max(lineCount, line + 1);
    }
    top += lineCount * ROW_HEIGHT;
  }
  return { boxes, routes: new Map() };
}
