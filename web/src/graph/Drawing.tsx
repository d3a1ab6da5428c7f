// Draws a laid-out graph as SVG: the frames of hosts and containers, the links with their labels,
// and the nodes. Both the canvas and the exported pictures use it.

import { type ReactNode, useMemo } from "react";
import { addToGroup } from "../collections";
import type { Graph, Link } from "../trace/graph";
import { rolesOf } from "../trace/labels";
import type { TraceState } from "../trace/state";
import { MONO_FONT, type Palette, SANS_FONT } from "./appearance";
import { boundingBox, type Box, GROUP_MARGIN, groupKey, type Layout, overlaps } from "./layout";
import { curvePath, type Line, midpoint, routeLines } from "./lines";
import { NodeShape } from "./NodeShape";

/**
 * In a graph with more links than this, only the highlighted ones get arrows and labels. The others
 * are drawn as one path.
 */
const MAX_INDIVIDUAL_LINKS = 400;

/** Draws a frame around the nodes of each host, and a dashed one around each container. */
export function GroupFrames(props: { graph: Graph; layout: Layout; palette: Palette }): ReactNode {
  const { graph, layout, palette } = props;
  const frames = useMemo(() => {
    const boxesByGroup = new Map<string, Box[]>();
    for (const node of graph.nodes.values()) {
      addToGroup(boxesByGroup, groupKey(node), layout.boxes.get(node.id)!);
    }
    // A container's key is "host\ncontainer". The host's frame must enclose the container's.
    for (const [group, boxes] of [...boxesByGroup].filter(([group]) => group.includes("\n"))) {
      addToGroup(boxesByGroup, group.split("\n")[0]!, boundingBox(boxes, GROUP_MARGIN - 8));
    }
    return [...boxesByGroup].map(([group, boxes]) => {
      const [host, container] = group.split("\n");
      const name = container ? `container ${container.slice(0, 12)}` : `host ${host}`;
      return { group, name, container, ...boundingBox(boxes, GROUP_MARGIN - (container ? 6 : 0)) };
    });
  }, [graph, layout]);
  return frames.map(({ group, name, container, x, y, width, height }) => (
    <g key={group} transform={`translate(${x - width / 2} ${y - height / 2})`} aria-hidden>
      <rect
        width={width}
        height={height}
        rx={10}
        fill="none"
        stroke={container ? palette.line : palette.frame}
        strokeDasharray={container ? "6 4" : undefined}
      />
      <text x={12} y={-4} fill={palette.muted} fontSize={11} fontFamily={MONO_FONT}>
        {name}
      </text>
    </g>
  ));
}

/**
 * Returns the label of a link, which lists its operations. Those that go in the link's direction
 * come last. If there are more than two, only the last is named.
 */
function linkLabel({ edges, cause }: Link): string {
  const sorted = edges.toSorted((a, b) => Number(a.cause === cause) - Number(b.cause === cause));
  const ops = [...new Set(sorted.map((edge) => edge.op))];
  return ops.length > 2 ? `${ops.at(-1)} +${ops.length - 1}` : ops.join(", ");
}

type LinkLineProps = { line: Line; palette: Palette; isHighlighted: boolean; isDimmed: boolean };

function LinkLine({
  line: { link, points },
  palette,
  isHighlighted,
  isDimmed,
}: LinkLineProps): ReactNode {
  const d = curvePath(points);
  const arrowhead = `url(#arrow-${isHighlighted ? "accent" : "line"})`;
  const isDoubtful = link.edges.every((edge) => edge.inferred ?? edge.unverified);
  return (
    <g data-link={link.key} opacity={isDimmed ? 0.25 : undefined}>
      <path d={d} stroke={palette.line} strokeOpacity={0} strokeWidth={12} />
      <path
        d={d}
        stroke={isHighlighted ? palette.accent : palette.line}
        strokeWidth={isHighlighted ? 2.2 : 1.2}
        strokeDasharray={isDoubtful ? "5 3" : undefined}
        markerEnd={link.edges.some((edge) => edge.cause === link.cause) ? arrowhead : undefined}
        markerStart={link.edges.some((edge) => edge.cause !== link.cause) ? arrowhead : undefined}
      />
    </g>
  );
}

/** Places the labels of links, and drops each that would overlap a node or an earlier label. */
function placeLabels(lines: Line[], boxes: Box[]): (Box & { key: string; text: string })[] {
  const occupied = [...boxes];
  return lines.flatMap(({ link, points }) => {
    const text = linkLabel(link);
    const label = { ...midpoint(points), width: 5.4 * text.length + 6, height: 13 };
    if (occupied.some((other) => overlaps(label, other))) return [];
    occupied.push(label);
    return [{ ...label, key: link.key, text }];
  });
}

type Props = {
  trace: TraceState;
  layout: Layout;
  palette: Palette;
  /** The id of the selected node, or the key of the selected link. */
  selected?: string;
  /** If this is given, nodes outside this area are not drawn. */
  visible?: Box;
};

export function Drawing({ trace, layout, palette, selected, visible }: Props): ReactNode {
  const { shown, merged, path, pinned, frontier } = trace;
  const lines = useMemo(() => routeLines([...shown.links.values()], layout), [shown, layout]);
  const isInSight = (id: string): boolean =>
    !visible || id === selected || overlaps(layout.boxes.get(id)!, visible);
  const nodes = [...shown.nodes.values()].filter(({ id }) => isInSight(id));
  const isHighlighted = ({ link }: Line): boolean =>
    [link.key, link.cause, link.effect].includes(selected ?? "") || !!path?.links.has(link.key);
  const highlightedLines = lines.filter(isHighlighted);
  const otherLines = lines.filter((line) => !isHighlighted(line));
  const isDense = lines.length > MAX_INDIVIDUAL_LINKS;
  // The highlighted lines come first, so that their labels are placed first. They are drawn last.
  const individualLines = [
    ...highlightedLines.slice(0, MAX_INDIVIDUAL_LINKS),
    ...(isDense ? [] : otherLines),
  ];
  const bulkLines = isDense ? [...highlightedLines.slice(MAX_INDIVIDUAL_LINKS), ...otherLines] : [];
  const bulkPaths = bulkLines
    .filter(({ link }) => isInSight(link.cause) || isInSight(link.effect))
    .map(({ points }) => `M${points.map(({ x, y }) => `${x | 0} ${y | 0}`).join(" ")}`);
  const labels = placeLabels(
    individualLines,
    nodes.map(({ id }) => layout.boxes.get(id)!),
  );
  return (
    <g fontFamily={MONO_FONT} xmlSpace="preserve">
      <defs>
        {(["line", "accent"] as const).map((colour) => (
          <marker
            key={colour}
            id={`arrow-${colour}`}
            refX={7}
            refY={4}
            markerWidth={8}
            markerHeight={8}
            markerUnits="userSpaceOnUse"
            orient="auto-start-reverse"
          >
            <path d="M0 0.5L7.5 4L0 7.5Z" fill={palette[colour]} />
          </marker>
        ))}
      </defs>
      <GroupFrames graph={shown} layout={layout} palette={palette} />
      <g fill="none" aria-hidden>
        {isDense && <path d={bulkPaths.join("")} stroke={palette.frame} strokeOpacity={0.6} />}
        {individualLines.toReversed().map((line) => (
          <LinkLine
            key={line.link.key}
            line={line}
            palette={palette}
            isHighlighted={isHighlighted(line)}
            isDimmed={!!path && !isHighlighted(line)}
          />
        ))}
      </g>
      <g fontSize={10} fontFamily={SANS_FONT} textAnchor="middle" aria-hidden>
        {labels.map(({ key, text, x, y, width, height }) => (
          <g key={key} data-link={key} transform={`translate(${x} ${y})`}>
            <rect
              x={-width / 2}
              y={-height / 2}
              width={width}
              height={height}
              rx={4}
              fill={palette.background}
            />
            <text y={3} fill={palette.muted}>
              {text}
            </text>
          </g>
        ))}
      </g>
      {nodes.map((node) => {
        const badges: string[] = [];
        if (pinned.has(node.id)) badges.push("pinned");
        if (frontier.has(node.id)) badges.push("more");
        if (node.folded) badges.push(`+${node.folded}`);
        return (
          <NodeShape
            key={node.id}
            node={node}
            palette={palette}
            box={layout.boxes.get(node.id)!}
            roles={rolesOf(node, merged).join(", ")}
            badges={badges.join(", ")}
            isSelected={node.id === selected}
            isDimmed={!!path && !path.nodes.has(node.id)}
          />
        );
      })}
    </g>
  );
}
