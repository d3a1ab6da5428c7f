import type { Node } from "../../api/types";
import { clipEnd, clipStart } from "../../text";
import { captionOf } from "../../trace/names";

export interface Point {
  x: number;
  y: number;
}

/** Its point is its centre. */
export interface Box extends Point {
  width: number;
  height: number;
}

export interface Layout {
  boxes: Map<string, Box>;
  /** By link, the bends of its line from the upper end, while both ends are where they were put. */
  routes: Map<string, Point[]>;
}

export const NODE_HEIGHT = 38;
export const ROW_HEIGHT = 70;
export const SPACING = 18;
/** Around the nodes of a host or a container. */
export const GROUP_MARGIN = 22;

// Labels are in a monospace font, so nothing has to be measured.
export const TITLE = { size: 13, most: 24 };
export const SUBTITLE = { size: 11, most: 27 };
const ADVANCE = 0.605;
const PADDING = 30;

export function labelOf(node: Node): [string, string] {
  const [title, subtitle] = captionOf(node);
  const clip = node.path ? clipStart : clipEnd;
  return [clipEnd(title, TITLE.most), clip(subtitle, SUBTITLE.most)];
}

/** East Asian characters and emoji take two cells. */
function cells(text: string): number {
  return text.length + (text.match(/[\u2e80-\ud7ff\uff00-\uff60]/g)?.length ?? 0);
}

export function sizeOf(node: Node): Pick<Box, "width" | "height"> {
  const [title, subtitle] = labelOf(node);
  const text = Math.max(cells(title) * TITLE.size, cells(subtitle) * SUBTITLE.size) * ADVANCE;
  return { width: Math.max(104, Math.ceil(text) + PADDING), height: NODE_HEIGHT };
}

export function hull(boxes: Iterable<Box>, margin = 0): Box {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { x, y, width, height } of boxes) {
    [left, right] = [Math.min(left, x - width / 2), Math.max(right, x + width / 2)];
    [top, bottom] = [Math.min(top, y - height / 2), Math.max(bottom, y + height / 2)];
  }
  if (left > right) return { x: 0, y: 0, width: 2 * margin, height: 2 * margin };
  const [width, height] = [right - left + 2 * margin, bottom - top + 2 * margin];
  return { x: (left + right) / 2, y: (top + bottom) / 2, width, height };
}

export function overlaps(a: Box, b: Box, margin = 0): boolean {
  return (
    Math.abs(a.x - b.x) < (a.width + b.width) / 2 + margin &&
    Math.abs(a.y - b.y) < (a.height + b.height) / 2 + margin
  );
}

export function contains(outer: Box, inner: Box, slack = 0): boolean {
  return (
    Math.abs(outer.x - inner.x) <= (outer.width - inner.width) / 2 + slack &&
    Math.abs(outer.y - inner.y) <= (outer.height - inner.height) / 2 + slack
  );
}

/** Its host, and its container if it has one. */
export function groupOf({ host, container }: Node): string {
  return container ? `${host}\n${container}` : host;
}
