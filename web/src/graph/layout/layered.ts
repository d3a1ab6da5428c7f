import { Graph, layout } from "@dagrejs/dagre";
import { grouped } from "../../groups";
import { type Box, groupOf, type Layout, NODE_HEIGHT, type Point } from "./geometry";
import { ROW_HEIGHT, sizeOf, SPACING } from "./geometry";
import type { Order } from "./order";

/** Time order may make the lines this much wider. */
const MAX_DETOUR = 1.3;

/** Effects of one cause that stand in one row, each with the next in time. */
function siblings({ inTime, arrows }: Order, rowOf: (id: string) => number): [string, string][] {
  const places = new Map(inTime.map(({ id }, place) => [id, place]));
  return [...grouped(arrows, ({ upper, lower }) => `${upper} ${rowOf(lower)}`).values()].flatMap(
    (some) => {
      const ids = some.map(({ lower }) => lower).sort((a, b) => places.get(a)! - places.get(b)!);
      return ids.slice(1).map((right, at): [string, string] => [ids[at]!, right]);
    },
  );
}

/** dagre runs a second time to put siblings in time order, once their rows are known. Groups go before that. */
export function layered(order: Order): Layout {
  const { inTime, arrows } = order;
  const graph = new Graph({ compound: true });
  const hasGroups = new Set(inTime.map(groupOf)).size > 1;
  // The lines of a hub run nearly level, and need more room to be told apart.
  const hasHub = [...grouped(arrows, ({ lower }) => lower).values()].some(
    (some) => some.length > 6,
  );
  const ranksep = (ROW_HEIGHT - NODE_HEIGHT) * (hasHub ? 2 : 1);
  graph.setGraph({ nodesep: SPACING, edgesep: hasGroups ? 24 : 12, ranksep });
  // An id of digits alone would be sorted as a number.
  const name = (id: string): string => `node ${id}`;
  for (const node of inTime) {
    graph.setNode(name(node.id), sizeOf(node));
    if (!hasGroups) continue;
    const [host, group] = [`group ${node.host}`, `group ${groupOf(node)}`];
    graph.setNode(host, {}).setNode(group, {}).setParent(name(node.id), group);
    if (group !== host) graph.setParent(group, host);
  }
  for (const { upper, lower } of arrows) graph.setEdge(name(upper), name(lower), {});
  layout(graph);

  const boxOf = (id: string): Box => {
    const { x, y, width, height } = graph.node(name(id)) as Box;
    return { x, y, width, height };
  };
  const bends = (upper: string, lower: string): Point[] =>
    (graph.edge(name(upper), name(lower)) as { points: Point[] }).points.slice(2, -2);
  const result = (): Layout => ({
    boxes: new Map(inTime.map(({ id }) => [id, boxOf(id)])),
    routes: new Map(arrows.map(({ key, upper, lower }) => [key, bends(upper, lower)])),
  });
  const detour = (): number =>
    arrows.reduce((sum, { upper, lower }) => sum + Math.abs(boxOf(upper).x - boxOf(lower).x), 0);
  const [free, least] = [result(), detour()];
  if (hasGroups) return free;
  const pairs = siblings(order, (id) => boxOf(id).y);
  layout(graph, {
    constraints: pairs.map(([left, right]) => ({ left: name(left), right: name(right) })),
  });
  return detour() <= MAX_DETOUR * least ? result() : free;
}
