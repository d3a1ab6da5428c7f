// The line of each link.
import type { Link } from "../trace/scene";
import type { Box, Layout, Point } from "./layout";

export interface Line {
  link: Link;
  /** From the cause to the effect. */
  points: Point[];
}

const PORT_SPACING = 16;

/** Lines leave a node side by side, in the order of where they go. */
export function linesOf(links: Link[], { boxes, routes }: Layout): Line[] {
  const sides = new Map<string, { box: Box; ports: [Point, Point][] }>();
  const port = (id: string, sign: number, toward: Point): Point => {
    const box = boxes.get(id)!;
    const point = { x: box.x, y: box.y + (sign * box.height) / 2 };
    const side = sides.get(`${id} ${sign}`) ?? { box, ports: [] };
    sides.set(`${id} ${sign}`, side);
    side.ports.push([point, toward]);
    return point;
  };
  const lines = links.map((link) => {
    const isDown = boxes.get(link.cause)!.y <= boxes.get(link.effect)!.y;
    const [upper, lower] = isDown ? [link.cause, link.effect] : [link.effect, link.cause];
    const [top, bottom] = [boxes.get(upper)!, boxes.get(lower)!];
    const bends = routes.get(link.key) ?? [];
    const isLevel = bottom.y - top.y < top.height;
    const first = port(upper, 1, bends[0] ?? bottom);
    const last = port(lower, isLevel ? 1 : -1, bends.at(-1) ?? top);
    const dip = { x: (top.x + bottom.x) / 2, y: bottom.y + bottom.height };
    const points = [first, ...(isLevel ? [dip] : bends), last];
    return { link, points: isDown ? points : points.reverse() };
  });
  for (const { box, ports } of sides.values()) {
    const spacing = Math.min(PORT_SPACING, (box.width - 36) / ports.length);
    ports.sort((a, b) => a[1].x - b[1].x);
    ports.forEach(([point], at) => (point.x += (at - (ports.length - 1) / 2) * spacing));
  }
  return lines;
}

/** Each stretch starts and ends upright. */
export function curve(points: Point[]): string {
  const stretches = points.slice(1).map(({ x, y }, at) => {
    const from = points[at]!;
    const pull = Math.sign(y - from.y) * Math.min(Math.abs(y - from.y) * 0.6, 90);
    return `C${from.x} ${from.y + pull} ${x} ${y - pull} ${x} ${y}`;
  });
  return `M${points[0]!.x} ${points[0]!.y}${stretches.join("")}`;
}

export function middle(points: Point[]): Point {
  const half = points.length >> 1;
  const [a, b] = [points[half - 1]!, points[half]!];
  return points.length % 2 ? b : { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
}
