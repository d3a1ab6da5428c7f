// The types, sizes and box arithmetic that the layout algorithms share. Lengths are in graph
// coordinates, which are pixels at scale 1.

import type { Node } from "../../api/types";
import { truncateEnd, truncateStart } from "../../text";
import { type Caption, captionOf } from "../../trace/labels";

export interface Point {
  x: number;
  y: number;
}

export interface Size {
  width: number;
  height: number;
}

/** A rectangle. Its `x` and `y` are those of its centre. */
export interface Box extends Point, Size {}

export interface Layout {
  /** The box of each node, by id. */
  boxes: Map<string, Box>;
  /**
   * The bends of each link's line, from its upper end, by the link's key. A route is dropped when
   * either of its nodes is moved.
   */
  routes: Map<string, Point[]>;
}

export const NODE_HEIGHT = 38;
export const ROW_HEIGHT = 70;
export const NODE_SPACING = 18;
/** The space between the nodes of a host or a container and the frame around them. */
export const GROUP_MARGIN = 22;

// Labels are in a monospace font, so nothing has to be measured.
export const TITLE = { fontSize: 13, maxLength: 24 };
export const SUBTITLE = { fontSize: 11, maxLength: 27 };
const CHAR_WIDTH_EM = 0.605;
const PADDING = 30;

/** Returns a node's caption, shortened to fit its box. A directory loses its start, not its end. */
export function truncatedCaption(node: Node): Caption {
  const { title, subtitle } = captionOf(node);
  const truncateSubtitle = node.path ? truncateStart : truncateEnd;
  return {
    title: truncateEnd(title, TITLE.maxLength),
    subtitle: truncateSubtitle(subtitle, SUBTITLE.maxLength),
  };
}

/** Returns the width of text in monospace cells. East Asian characters and emoji take two. */
function cellCount(text: string): number {
  return text.length + (text.match(/[\u2e80-\ud7ff\uff00-\uff60]/g)?.length ?? 0);
}

export function nodeSize(node: Node): Size {
  const { title, subtitle } = truncatedCaption(node);
  const textWidth =
    Math.max(cellCount(title) * TITLE.fontSize, cellCount(subtitle) * SUBTITLE.fontSize) *
    CHAR_WIDTH_EM;
  return { width: Math.max(104, Math.ceil(textWidth) + PADDING), height: NODE_HEIGHT };
}

/** Returns the smallest box around the boxes, plus a margin. For none, it lies at the origin. */
export function boundingBox(boxes: Iterable<Box>, margin = 0): Box {
  let left = Infinity;
  let top = Infinity;
  let right = -Infinity;
  let bottom = -Infinity;
  for (const { x, y, width, height } of boxes) {
    left = Math.min(left, x - width / 2);
    right = Math.max(right, x + width / 2);
    top = Math.min(top, y - height / 2);
    bottom = Math.max(bottom, y + height / 2);
  }
  if (left > right) return { x: 0, y: 0, width: 2 * margin, height: 2 * margin };
  const width = right - left + 2 * margin;
  const height = bottom - top + 2 * margin;
  return { x: (left + right) / 2, y: (top + bottom) / 2, width, height };
}

/** Returns whether two boxes overlap, or are closer than `margin`. */
export function overlaps(a: Box, b: Box, margin = 0): boolean {
  return (
    Math.abs(a.x - b.x) < (a.width + b.width) / 2 + margin &&
    Math.abs(a.y - b.y) < (a.height + b.height) / 2 + margin
  );
}

/** Returns whether `inner` sticks out of `outer` by no more than `slack`. */
export function contains(outer: Box, inner: Box, slack = 0): boolean {
  return (
    Math.abs(outer.x - inner.x) <= (outer.width - inner.width) / 2 + slack &&
    Math.abs(outer.y - inner.y) <= (outer.height - inner.height) / 2 + slack
  );
}

/** Returns the key of a node's group: its host, and after a newline its container, if any. */
export function groupKey({ host, container }: Node): string {
  return container ? `${host}\n${container}` : host;
}
