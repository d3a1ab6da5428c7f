import { expand, hide, pin, togglePin } from "../trace/actions";
import type { Stage } from "../trace/stage";
import { select, undo } from "../trace/view";

export const KEYS = [
  ["← ↑ → ↓", "go to a node"],
  ["Enter", "its details"],
  ["b, f", "expand its causes, its effects"],
  ["h, p", "hide it, pin it"],
  ["Shift and arrow", "move it"],
  ["r", "start a path from it"],
  ["u", "undo"],
  ["+, −, 0", "zoom, fit"],
  ["/", "search"],
];

const ARROWS: Record<string, [number, number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const NUDGE = 20;

/** The next node that way. Sideways it goes on to the next row, so that it reaches every node. */
function next({ shown, layout }: Stage, from: string, [dx, dy]: [number, number]): string {
  const boxes = [...shown.nodes.keys()].map((id) => ({ id, ...layout.boxes.get(id)! }));
  boxes.sort((a, b) => a.y - b.y || a.x - b.x);
  const at = boxes.findIndex(({ id }) => id === from);
  if (dx !== 0) return boxes[at + dx]?.id ?? from;
  const { x, y } = boxes[at]!;
  const distance = (box: { x: number; y: number }): number =>
    Math.hypot(box.x - x, 3 * (box.y - y));
  const ahead = boxes.filter((box) => (box.y - y) * dy > 1);
  return ahead.sort((a, b) => distance(a) - distance(b))[0]?.id ?? from;
}

/** Returns whether the key means anything. */
export function press(stage: Stage, key: string, isShifted: boolean): boolean {
  const { view, shown, scene } = stage;
  const node = shown.nodes.get(view.select ?? "")?.id;
  const arrow = ARROWS[key];
  if (key === "u") undo();
  else if (key === "Escape" && !stage.pathStart) select(undefined);
  else if (arrow && !node)
    select([...scene.roots, ...shown.nodes.keys()].find((id) => shown.nodes.has(id)));
  else if (!node) return false;
  else if (arrow && isShifted) pin(stage, node, NUDGE * arrow[0], NUDGE * arrow[1]);
  else if (arrow) select(next(stage, node, arrow));
  else if (key === "Enter" || key === " ") stage.choose(node);
  else if (key === "b" || key === "f") expand(stage, node, key === "b" ? "back" : "forward");
  else if (key === "h") hide(node);
  else if (key === "p") togglePin(stage, node);
  else if (key === "r") stage.startPath(node);
  else return false;
  return true;
}
