// The keyboard shortcuts that work while the graph has the focus. `Canvas` handles those that zoom.

import { expandNode, hideNode, pinNode, togglePin } from "../trace/actions";
import type { TraceState } from "../trace/state";
import { select, undoStep } from "../trace/view";

/** The help that the legend shows. */
export const SHORTCUTS = [
  { keys: "← ↑ → ↓", meaning: "go to a node" },
  { keys: "Enter", meaning: "its details" },
  { keys: "b, f", meaning: "expand its causes, its effects" },
  { keys: "h, p", meaning: "hide it, pin it" },
  { keys: "Shift and arrow", meaning: "move it" },
  { keys: "r", meaning: "start a path from it" },
  { keys: "u", meaning: "undo" },
  { keys: "+, −, 0", meaning: "zoom, fit" },
  { keys: "/", meaning: "search" },
];

type Direction = { dx: number; dy: number };

const ARROW_DIRECTIONS: Record<string, Direction> = {
  ArrowLeft: { dx: -1, dy: 0 },
  ArrowRight: { dx: 1, dy: 0 },
  ArrowUp: { dx: 0, dy: -1 },
  ArrowDown: { dx: 0, dy: 1 },
};
/** The distance by which Shift and an arrow key move a node. */
const MOVE_STEP = 20;

/**
 * Returns the id of the next node in a direction, or `from` if there is none. Left and right wrap
 * around to the adjacent row, so that they reach every node.
 */
function nextNode({ shown, layout }: TraceState, from: string, { dx, dy }: Direction): string {
  const boxes = [...shown.nodes.keys()].map((id) => ({ id, ...layout.boxes.get(id)! }));
  boxes.sort((a, b) => a.y - b.y || a.x - b.x);
  const index = boxes.findIndex(({ id }) => id === from);
  if (dx !== 0) return boxes[index + dx]?.id ?? from;
  const { x, y } = boxes[index]!;
  const distance = (box: { x: number; y: number }): number =>
    Math.hypot(box.x - x, 3 * (box.y - y));
  const ahead = boxes.filter((box) => (box.y - y) * dy > 1);
  return ahead.sort((a, b) => distance(a) - distance(b))[0]?.id ?? from;
}

/** Acts on a key, and returns whether it was a shortcut. */
export function handleShortcut(trace: TraceState, key: string, isShifted: boolean): boolean {
  const { view, shown, merged } = trace;
  const nodeId = shown.nodes.get(view.select ?? "")?.id;
  const arrow = ARROW_DIRECTIONS[key];
  if (key === "u") undoStep();
  else if (key === "Escape" && !trace.pathStart) select(undefined);
  else if (arrow && !nodeId)
    select([...merged.roots, ...shown.nodes.keys()].find((id) => shown.nodes.has(id)));
  else if (!nodeId) return false;
  else if (arrow && isShifted) pinNode(trace, nodeId, MOVE_STEP * arrow.dx, MOVE_STEP * arrow.dy);
  else if (arrow) select(nextNode(trace, nodeId, arrow));
  else if (key === "Enter" || key === " ") trace.choose(nodeId);
  else if (key === "b" || key === "f") expandNode(trace, nodeId, key === "b" ? "back" : "forward");
  else if (key === "h") hideNode(nodeId);
  else if (key === "p") togglePin(trace, nodeId);
  else if (key === "r") trace.startPath(nodeId);
  else return false;
  return true;
}
