// The actions on a node that buttons and keys share. Each adds a step to the view.

import { moveFocus } from "../ui/focus";
import { linksAt } from "./graph";
import type { ReplayResult } from "./replay";
import { addStep, updateView } from "./view";

/**
 * Adds a node's direct causes or effects. To show only flows that can be on one causal path with
 * those already there, it asks for causes up to the node's last known effect, or for effects from
 * its first known cause. There is no such bound for a root, or for a node without those edges.
 */
export function expandNode({ merged }: ReplayResult, node: string, kind: "back" | "forward"): void {
  const edges = merged.roots.has(node) ? [] : linksAt(merged, node).flatMap((link) => link.edges);
  const ends = edges.filter((edge) => edge.cause === node).map((edge) => edge.end);
  const starts = edges.filter((edge) => edge.effect === node).map((edge) => edge.start);
  addStep({ kind, node, time: kind === "back" ? ends.sort().at(-1) : starts.sort()[0] });
}

export function hideNode(node: string): void {
  addStep({ kind: "hide", node });
  updateView({ select: undefined }, "replace");
  moveFocus();
}

export function openFold(fold: string): void {
  addStep({ kind: "open", fold });
  moveFocus();
}

/** Pins a node at its current position, moved by `dx` and `dy`. */
export function pinNode({ layout }: ReplayResult, node: string, dx = 0, dy = 0): void {
  const { x = 0, y = 0 } = layout.boxes.get(node) ?? {};
  addStep({ kind: "pin", node, x: Math.round(x + dx), y: Math.round(y + dy) });
}

export function togglePin(result: ReplayResult, node: string): void {
  if (result.pinned.has(node)) addStep({ kind: "unpin", node });
  else pinNode(result, node);
}
