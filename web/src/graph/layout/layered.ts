// The layout for small graphs. dagre puts the nodes in layers, and keeps those of a host or a
// container together.

import { Graph, layout } from "@dagrejs/dagre";
import { groupBy } from "../../collections";
import type { Dag } from "./dag";
import { type Box, groupKey, type Layout, NODE_HEIGHT, type Point } from "./geometry";
import { NODE_SPACING, nodeSize, ROW_HEIGHT } from "./geometry";

/** Time order is given up if it lengthens the lines horizontally by more than this factor. */
const MAX_LENGTH_RATIO = 1.3;

/** Pairs each node with the next in time among those that have the same cause and the same row. */
function siblingPairs(
  { nodesByTime, arrows }: Dag,
  rowOf: (id: string) => number,
): { left: string; right: string }[] {
  const timeIndexes = new Map(nodesByTime.map(({ id }, index) => [id, index]));
  const groups = groupBy(arrows, ({ upper, lower }) => `${upper} ${rowOf(lower)}`);
  return [...groups.values()].flatMap((siblingArrows) => {
    const ids = siblingArrows.map(({ lower }) => lower);
    ids.sort((a, b) => timeIndexes.get(a)! - timeIndexes.get(b)!);
    return ids.slice(1).map((right, index) => ({ left: ids[index]!, right }));
  });
}

/**
 * Runs dagre once to find the rows, and again to put siblings in time order. The second run is
 * skipped if there are several groups, since keeping those together matters more.
 */
export function layeredLayout(dag: Dag): Layout {
  const { nodesByTime, arrows } = dag;
  const graph = new Graph({ compound: true });
  const hasGroups = new Set(nodesByTime.map(groupKey)).size > 1;
  // The lines into a node with many causes run nearly level, and need more room to be told apart.
  const hasHub = [...groupBy(arrows, ({ lower }) => lower).values()].some(
    (group) => group.length > 6,
  );
  const ranksep = (ROW_HEIGHT - NODE_HEIGHT) * (hasHub ? 2 : 1);
  graph.setGraph({ nodesep: NODE_SPACING, edgesep: hasGroups ? 24 : 12, ranksep });
  // Without a prefix, an id that has only digits would be sorted as a number.
  const dagreId = (id: string): string => `node ${id}`;
  for (const node of nodesByTime) {
    graph.setNode(dagreId(node.id), nodeSize(node));
    if (!hasGroups) continue;
    const host = `group ${node.host}`;
    const group = `group ${groupKey(node)}`;
    graph.setNode(host, {}).setNode(group, {}).setParent(dagreId(node.id), group);
    if (group !== host) graph.setParent(group, host);
  }
  for (const { upper, lower } of arrows) graph.setEdge(dagreId(upper), dagreId(lower), {});
  layout(graph);

  const boxOf = (id: string): Box => {
    const { x, y, width, height } = graph.node(dagreId(id)) as Box;
    return { x, y, width, height };
  };
  const bends = (upper: string, lower: string): Point[] =>
    (graph.edge(dagreId(upper), dagreId(lower)) as { points: Point[] }).points.slice(2, -2);
  const readLayout = (): Layout => ({
    boxes: new Map(nodesByTime.map(({ id }) => [id, boxOf(id)])),
    routes: new Map(arrows.map(({ key, upper, lower }) => [key, bends(upper, lower)])),
  });
  const horizontalLength = (): number =>
    arrows.reduce((sum, { upper, lower }) => sum + Math.abs(boxOf(upper).x - boxOf(lower).x), 0);
  const unconstrained = readLayout();
  const unconstrainedLength = horizontalLength();
  if (hasGroups) return unconstrained;
  const pairs = siblingPairs(dag, (id) => boxOf(id).y);
  layout(graph, {
    constraints: pairs.map(({ left, right }) => ({ left: dagreId(left), right: dagreId(right) })),
  });
  return horizontalLength() <= MAX_LENGTH_RATIO * unconstrainedLength
    ? readLayout()
    : unconstrained;
}
