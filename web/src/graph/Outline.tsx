// Draws a graph from far away, for the minimap and for large graphs that are zoomed out.

import { memo, type ReactNode } from "react";
import type { Graph } from "../trace/graph";
import { type Palette, SHAPES } from "./appearance";
import type { Box, Layout } from "./layout";

type Props = { graph: Graph; layout: Layout; palette: Palette; hasLinks: boolean };

/** Draws nodes as plain rectangles. It takes only a few SVG paths, however large the graph is. */
export const Outline = memo(function Outline(props: Props): ReactNode {
  const { graph, layout, palette, hasLinks } = props;
  const centreOf = (id: string): string =>
    `${layout.boxes.get(id)!.x | 0} ${layout.boxes.get(id)!.y | 0}`;
  const links = hasLinks ? [...graph.links.values()] : [];
  const pathsByColour = new Map<string, string>();
  for (const { id, kind } of graph.nodes.values()) {
    const { width, height } = layout.boxes.get(id)!;
    const colour = palette.families[SHAPES[kind].family].stroke;
    const shape = `M${centreOf(id)}m${-width / 2} ${-height / 2}h${width}v${height}h${-width}z`;
    pathsByColour.set(colour, (pathsByColour.get(colour) ?? "") + shape);
  }
  return (
    <g data-outline={graph.nodes.size} aria-hidden>
      <path
        d={links.map(({ cause, effect }) => `M${centreOf(cause)}L${centreOf(effect)}`).join("")}
        fill="none"
        stroke={palette.line}
        strokeOpacity={0.25}
      />
      {[...pathsByColour].map(([colour, d]) => (
        <path key={colour} d={d} fill={colour} />
      ))}
    </g>
  );
});

type LandmarkProps = { box?: Box; scale: number; text: string; colour: string; halo: string };

/** A labelled dot on a node. It undoes the camera's `scale`, so its size on the screen is fixed. */
export function Landmark({ box, scale, text, colour, halo }: LandmarkProps): ReactNode {
  return (
    box && (
      <g
        transform={`translate(${box.x} ${box.y}) scale(${1 / scale})`}
        fontSize={12}
        fontWeight="bold"
      >
        <circle r={6} fill={colour} stroke={halo} strokeWidth={2} />
        <text
          x={10}
          y={4}
          fill={colour}
          stroke={halo}
          strokeWidth={5}
          strokeLinejoin="round"
          paintOrder="stroke"
        >
          {text}
        </text>
      </g>
    )
  );
}
