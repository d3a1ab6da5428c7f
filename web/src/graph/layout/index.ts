// Decides where nodes go: causes above their effects, and earlier nodes to the left. Small graphs
// get a layered layout, and large ones are wrapped into rows.

import type { Graph } from "../../trace/graph";
import type { MergedGraph } from "../../trace/merge";
import { toDag } from "./dag";
import { boundingBox, type Box, type Layout, type Point } from "./geometry";
import { layeredLayout } from "./layered";
import { rowLayout } from "./rows";

export * from "./geometry";
export { extendLayout } from "./extend";

/** Above these sizes dagre takes seconds, and its rows are many screens wide. */
const MAX_LAYERED = { nodes: 80, links: 250 };
/**
 * The widest layered layout that is accepted, about three screens. A program's libraries alone can
 * make a wider row.
 */
const MAX_LAYERED_WIDTH = 3200;
/** An incident may be twice as wide, since rows would hide its chains of causes behind nodes. */
const MAX_INCIDENT_WIDTH = 2 * MAX_LAYERED_WIDTH;

export function computeLayout(graph: MergedGraph): Layout {
  const isSmall = graph.nodes.size <= MAX_LAYERED.nodes && graph.links.size <= MAX_LAYERED.links;
  const layout = isSmall ? layeredLayout(toDag(graph)) : undefined;
  const maxWidth = graph.attribution ? MAX_INCIDENT_WIDTH : MAX_LAYERED_WIDTH;
  const fits = layout && boundingBox(layout.boxes.values()).width <= maxWidth;
  return fits ? layout : rowLayout(toDag(graph));
}

/** Returns the bounding box of a graph's nodes. The layout may have further nodes. */
export function graphBounds({ nodes }: Graph, { boxes }: Layout, margin: number): Box {
  const nodeBoxes = [...nodes.keys()].map((id) => boxes.get(id)!);
  return boundingBox(nodeBoxes, margin);
}

/** Returns a layout in which one node is elsewhere, and its links have no bends. */
export function moveNode(layout: Layout, id: string, { x, y }: Point): Layout {
  const box = layout.boxes.get(id);
  if (!box || Math.hypot(box.x - x, box.y - y) < 1) return layout;
  return {
    boxes: new Map(layout.boxes).set(id, { ...box, x, y }),
    routes: new Map([...layout.routes].filter(([key]) => !key.split("~").includes(id))),
  };
}
