import { type ReactNode, useMemo } from "react";
import { addTo } from "../groups";
import { rolesOf } from "../trace/names";
import type { Graph, Link } from "../trace/scene";
import type { Stage } from "../trace/stage";
import { type Box, GROUP_MARGIN, groupOf, hull, type Layout, overlaps } from "./layout";
import { curve, type Line, linesOf, middle } from "./lines";
import { MONO, type Palette, SANS } from "./look";
import { NodeShape } from "./NodeShape";

/** With more links than this, only those of the selected node are drawn one by one. */
const MANY_LINKS = 400;

export function Groups(props: { graph: Graph; layout: Layout; palette: Palette }): ReactNode {
  const { graph, layout, palette } = props;
  const frames = useMemo(() => {
    const members = new Map<string, Box[]>();
    for (const node of graph.nodes.values())
      addTo(members, groupOf(node), layout.boxes.get(node.id)!);
    for (const [group, boxes] of [...members].filter(([group]) => group.includes("\n"))) {
      addTo(members, group.split("\n")[0]!, hull(boxes, GROUP_MARGIN - 8));
    }
    return [...members].map(([group, boxes]) => {
      const [host, container] = group.split("\n");
      const name = container ? `container ${container.slice(0, 12)}` : `host ${host}`;
      return { group, name, container, ...hull(boxes, GROUP_MARGIN - (container ? 6 : 0)) };
    });
  }, [graph, layout]);
  return frames.map(({ group, name, container, x, y, width, height }) => (
    <g key={group} transform={`translate(${x - width / 2} ${y - height / 2})`} aria-hidden>
      <rect
        {...{
          width,
          height,
          rx: 10,
          fill: "none",
          stroke: container ? palette.line : palette.frame,
        }}
        strokeDasharray={container ? "6 4" : undefined}
      />
      <text x={12} y={-4} fill={palette.muted} fontSize={11} fontFamily={MONO}>
        {name}
      </text>
    </g>
  ));
}

/** Those that go its own way come last, and the last is the one that is sure to be named. */
function opsOf({ edges, cause }: Link): string {
  const sorted = edges.toSorted((a, b) => Number(a.cause === cause) - Number(b.cause === cause));
  const ops = [...new Set(sorted.map((edge) => edge.op))];
  return ops.length > 2 ? `${ops.at(-1)} +${ops.length - 1}` : ops.join(", ");
}

type LineProps = { line: Line; palette: Palette; isLit: boolean; isDimmed: boolean };

function LinkLine({ line: { link, points }, palette, isLit, isDimmed }: LineProps): ReactNode {
  const [d, arrow] = [curve(points), `url(#arrow-${isLit ? "accent" : "line"})`];
  const isDoubtful = link.edges.every((edge) => edge.inferred ?? edge.unverified);
  return (
    <g data-link={link.key} opacity={isDimmed ? 0.25 : undefined}>
      <path d={d} stroke={palette.line} strokeOpacity={0} strokeWidth={12} />
      <path
        d={d}
        stroke={isLit ? palette.accent : palette.line}
        strokeWidth={isLit ? 2.2 : 1.2}
        strokeDasharray={isDoubtful ? "5 3" : undefined}
        markerEnd={link.edges.some((edge) => edge.cause === link.cause) ? arrow : undefined}
        markerStart={link.edges.some((edge) => edge.cause !== link.cause) ? arrow : undefined}
      />
    </g>
  );
}

/** Those that would lie on a node or on one another are left out. The lit ones come first. */
function labelsOf(lines: Line[], boxes: Box[]): (Box & { key: string; text: string })[] {
  const taken = [...boxes];
  return lines.flatMap(({ link, points }) => {
    const text = opsOf(link);
    const label = { ...middle(points), width: 5.4 * text.length + 6, height: 13 };
    if (taken.some((other) => overlaps(label, other))) return [];
    taken.push(label);
    return [{ ...label, key: link.key, text }];
  });
}

type Props = {
  stage: Stage;
  layout: Layout;
  palette: Palette;
  selected?: string;
  /** Only what lies in here is drawn. */
  window?: Box;
};

export function Drawing({ stage, layout, palette, selected, window }: Props): ReactNode {
  const { shown, scene, path, pinned, frontier } = stage;
  const all = useMemo(() => linesOf([...shown.links.values()], layout), [shown, layout]);
  const isNear = (id: string): boolean =>
    !window || id === selected || overlaps(layout.boxes.get(id)!, window);
  const nodes = [...shown.nodes.values()].filter(({ id }) => isNear(id));
  const isLit = ({ link }: Line): boolean =>
    [link.key, link.cause, link.effect].includes(selected ?? "") || !!path?.links.has(link.key);
  const [lit, unlit] = [all.filter(isLit), all.filter((line) => !isLit(line))];
  const isDense = all.length > MANY_LINKS;
  const single = [...lit.slice(0, MANY_LINKS), ...(isDense ? [] : unlit)];
  const massed = (isDense ? [...lit.slice(MANY_LINKS), ...unlit] : [])
    .filter(({ link }) => isNear(link.cause) || isNear(link.effect))
    .map(({ points }) => `M${points.map(({ x, y }) => `${x | 0} ${y | 0}`).join(" ")}`);
  const labels = labelsOf(
    single,
    nodes.map(({ id }) => layout.boxes.get(id)!),
  );
  return (
    <g fontFamily={MONO} xmlSpace="preserve">
      <defs>
        {(["line", "accent"] as const).map((colour) => (
          <marker
            key={colour}
            id={`arrow-${colour}`}
            {...{
              refX: 7,
              refY: 4,
              markerWidth: 8,
              markerHeight: 8,
              markerUnits: "userSpaceOnUse",
            }}
            orient="auto-start-reverse"
          >
            <path d="M0 0.5L7.5 4L0 7.5Z" fill={palette[colour]} />
          </marker>
        ))}
      </defs>
      <Groups graph={shown} layout={layout} palette={palette} />
      <g fill="none" aria-hidden>
        {isDense && <path d={massed.join("")} stroke={palette.frame} strokeOpacity={0.6} />}
        {single.toReversed().map((line) => (
          <LinkLine
            key={line.link.key}
            {...{ line, palette, isLit: isLit(line), isDimmed: !!path && !isLit(line) }}
          />
        ))}
      </g>
      <g fontSize={10} fontFamily={SANS} textAnchor="middle" aria-hidden>
        {labels.map(({ key, text, x, y, width, height }) => (
          <g key={key} data-link={key} transform={`translate(${x} ${y})`}>
            <rect
              x={-width / 2}
              y={-height / 2}
              {...{ width, height, rx: 4, fill: palette.paper }}
            />
            <text y={3} fill={palette.muted}>
              {text}
            </text>
          </g>
        ))}
      </g>
      {nodes.map((node) => {
        const extras = [pinned.has(node.id) && "pinned", frontier.has(node.id) && "more"];
        return (
          <NodeShape
            key={node.id}
            {...{ node, palette, box: layout.boxes.get(node.id)! }}
            roles={rolesOf(node, scene.roots, scene.rootCauses).join(", ")}
            extras={[...extras, node.folded && `+${node.folded}`].filter(Boolean).join(", ")}
            isSelected={node.id === selected}
            isDimmed={!!path && !path.nodes.has(node.id)}
          />
        );
      })}
    </g>
  );
}
