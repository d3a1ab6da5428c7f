// Computes the line that is drawn for each link.

import type { Link } from "../trace/graph";
import type { Box, Layout, Point } from "./layout";

export interface Line {
  link: Link;
  /** The points that the line passes through, from the cause to the effect. */
  points: Point[];
}

/** The point at which a line meets a node, and the next point that the line heads for. */
type Port = { point: Point; toward: Point };

const PORT_SPACING = 16;

/**
 * Routes the links. Lines that meet the same side of a node are spread along it, ordered by where
 * they lead, so that they do not cross there.
 */
export function routeLines(links: Link[], { boxes, routes }: Layout): Line[] {
  const sides = new Map<string, { box: Box; ports: Port[] }>();
  // `sign` is 1 for the bottom of the node, and -1 for its top.
  const addPort = (id: string, sign: number, toward: Point): Point => {
    const box = boxes.get(id)!;
    const point = { x: box.x, y: box.y + (sign * box.height) / 2 };
    const side = sides.get(`${id} ${sign}`) ?? { box, ports: [] };
    sides.set(`${id} ${sign}`, side);
    side.ports.push({ point, toward });
    return point;
  };
  const lines = links.map((link) => {
    const isDown = boxes.get(link.cause)!.y <= boxes.get(link.effect)!.y;
    const [upper, lower] = isDown ? [link.cause, link.effect] : [link.effect, link.cause];
    const top = boxes.get(upper)!;
    const bottom = boxes.get(lower)!;
    const bends = routes.get(link.key) ?? [];
    // A line between two nodes of one row dips below them.
    const isLevel = bottom.y - top.y < top.height;
    const first = addPort(upper, 1, bends[0] ?? bottom);
    const last = addPort(lower, isLevel ? 1 : -1, bends.at(-1) ?? top);
    const dip = { x: (top.x + bottom.x) / 2, y: bottom.y + bottom.height };
    const points = [first, ...(isLevel ? [dip] : bends), last];
    return { link, points: isDown ? points : points.reverse() };
  });
  for (const { box, ports } of sides.values()) {
    const spacing = Math.min(PORT_SPACING, (box.width - 36) / ports.length);
    ports.sort((a, b) => a.toward.x - b.toward.x);
    // The lines hold the same point objects, so this moves their ends.
    for (const [index, { point }] of ports.entries()) {
      point.x += (index - (ports.length - 1) / 2) * spacing;
    }
  }
  return lines;
}

/** Returns an SVG path through the points, of Bézier curves that start and end vertically. */
export function curvePath(points: Point[]): string {
  const segments = points.slice(1).map(({ x, y }, index) => {
    const from = points[index]!;
    const handleLength = Math.sign(y - from.y) * Math.min(Math.abs(y - from.y) * 0.6, 90);
    return `C${from.x} ${from.y + handleLength} ${x} ${y - handleLength} ${x} ${y}`;
  });
  return `M${points[0]!.x} ${points[0]!.y}${segments.join("")}`;
}

/** Returns the middle point of a line, or the point halfway between its two middle points. */
export function midpoint(points: Point[]): Point {
  const half = points.length >> 1;
  const a = points[half - 1]!;
  const b = points[half]!;
  return points.length % 2 ? b : { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
}
