import { memo, type ReactNode } from "react";
import type { Graph } from "../trace/scene";
import type { Box, Layout } from "./layout";
import { type Palette, SHAPES } from "./look";

type Props = { graph: Graph; layout: Layout; palette: Palette; hasLinks: boolean };

/** The graph from far away, as a few paths however large it is. */
export const Outline = memo(function Outline(props: Props): ReactNode {
  const { graph, layout, palette, hasLinks } = props;
  const at = (id: string): string =>
    `${layout.boxes.get(id)!.x | 0} ${layout.boxes.get(id)!.y | 0}`;
  const links = hasLinks ? [...graph.links.values()] : [];
  const byColour = new Map<string, string>();
  for (const { id, kind } of graph.nodes.values()) {
    const { width, height } = layout.boxes.get(id)!;
    const colour = palette.families[SHAPES[kind][0]][1];
    const shape = `M${at(id)}m${-width / 2} ${-height / 2}h${width}v${height}h${-width}z`;
    byColour.set(colour, (byColour.get(colour) ?? "") + shape);
  }
  return (
    <g data-outline={graph.nodes.size} aria-hidden>
      <path
        d={links.map(({ cause, effect }) => `M${at(cause)}L${at(effect)}`).join("")}
        {...{ fill: "none", stroke: palette.line, strokeOpacity: 0.25 }}
      />
      {[...byColour].map(([colour, d]) => (
        <path key={colour} d={d} fill={colour} />
      ))}
    </g>
  );
});

type LandmarkProps = { box?: Box; k: number; text: string; colour: string; paper: string };

/** Keeps its size on the screen, at the scale `k`. */
export function Landmark({ box, k, text, colour, paper }: LandmarkProps): ReactNode {
  return (
    box && (
      <g transform={`translate(${box.x} ${box.y}) scale(${1 / k})`} fontSize={12} fontWeight="bold">
        <circle r={6} fill={colour} stroke={paper} strokeWidth={2} />
        <text
          x={10}
          y={4}
          fill={colour}
          stroke={paper}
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
