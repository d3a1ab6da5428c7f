// What can be done with a node, from a button or a key.
import { passFocus } from "../ui/focus";
import type { Replayed } from "./replay";
import { linksAt } from "./scene";
import { change, take } from "./view";

/** Only flows that could be on a path with those that are shown, unless it has none that way. */
export function expand({ scene }: Replayed, node: string, kind: "back" | "forward"): void {
  const edges = scene.roots.has(node) ? [] : linksAt(scene, node).flatMap((link) => link.edges);
  const ends = edges.filter((edge) => edge.cause === node).map((edge) => edge.end);
  const starts = edges.filter((edge) => edge.effect === node).map((edge) => edge.start);
  take({ kind, node, time: kind === "back" ? ends.sort().at(-1) : starts.sort()[0] });
}

export function hide(node: string): void {
  take({ kind: "hide", node });
  change({ select: undefined }, "replace");
  passFocus();
}

export function openFold(fold: string): void {
  take({ kind: "open", fold });
  passFocus();
}

export function pin({ layout }: Replayed, node: string, dx = 0, dy = 0): void {
  const { x = 0, y = 0 } = layout.boxes.get(node) ?? {};
  take({ kind: "pin", node, x: Math.round(x + dx), y: Math.round(y + dy) });
}

export function togglePin(replayed: Replayed, node: string): void {
  if (replayed.pinned.has(node)) take({ kind: "unpin", node });
  else pin(replayed, node);
}
