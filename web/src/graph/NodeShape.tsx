// Draws one node: its shape, its caption, and the tags on its border.

import { memo, type ReactNode } from "react";
import type { Kind, Node } from "../api/types";
import { theme } from "../preferences";
import { captionOf, KIND_LABELS } from "../trace/labels";
import { type Palette, PALETTES, SANS_FONT, SHAPES } from "./appearance";
import { type Box, SUBTITLE, TITLE, truncatedCaption } from "./layout";

type TagProps = {
  x: number;
  y: number;
  text: string;
  fill: string;
  textColour: string;
  stroke?: string;
};

/** Estimates the width of a tag from the length of its text. */
function tagWidth(text: string): number {
  return 5.7 * text.length + 11;
}

/** A small rounded label. `x` is its right end, and `y` its vertical centre. */
function Tag({ x, y, text, fill, textColour, stroke = fill }: TagProps): ReactNode {
  const width = tagWidth(text);
  const left = x - width;
  return (
    <g>
      <rect x={left} y={y - 7} width={width} height={14} rx={7} fill={fill} stroke={stroke} />
      <text x={left + width / 2} y={y + 3.5} fill={textColour} fontSize={10} fontFamily={SANS_FONT}>
        {text}
      </text>
    </g>
  );
}

type Props = {
  node: Node;
  box: Box;
  palette: Palette;
  /** The text of the tag above the node, such as "target". It may be empty. */
  roles: string;
  /** The text of the tag below the node, such as "pinned, +40". It may be empty. */
  badges: string;
  isSelected: boolean;
  isDimmed: boolean;
};

export const NodeShape = memo(function NodeShape(props: Props): ReactNode {
  const { node, box, palette, roles, badges, isSelected, isDimmed } = props;
  const { family, outline } = SHAPES[node.kind];
  const { fill, stroke } = palette.families[family];
  const { title, subtitle } = truncatedCaption(node);
  const halfWidth = box.width / 2;
  const halfHeight = box.height / 2;
  const isAlarming = roles !== "" && !roles.startsWith("target");
  const roleColour = isAlarming ? palette.alarm : palette.foreground;
  const caption = captionOf(node);
  const tooltipLines = [
    KIND_LABELS[node.kind],
    caption.title,
    caption.subtitle,
    roles,
    badges,
  ].filter(Boolean);
  return (
    <g
      id={`node-${node.id}`}
      data-node={node.id}
      role="option"
      aria-selected={isSelected}
      aria-label={[KIND_LABELS[node.kind], title, subtitle, roles, badges]
        .filter(Boolean)
        .join(", ")}
      transform={`translate(${box.x} ${box.y})`}
      opacity={isDimmed ? 0.3 : undefined}
      textAnchor="middle"
    >
      <title>{tooltipLines.join("\n")}</title>
      {isSelected && (
        <rect
          x={-halfWidth - 5}
          y={-halfHeight - 5}
          width={2 * halfWidth + 10}
          height={2 * halfHeight + 10}
          rx={10}
          fill="none"
          stroke={palette.accent}
          strokeWidth={2.5}
        />
      )}
      <path
        d={outline(halfWidth, halfHeight, 10)}
        fill={fill}
        stroke={roles ? roleColour : stroke}
        strokeWidth={roles ? 1.8 : 1.2}
        strokeDasharray={node.deleted ? "4 3" : undefined}
      />
      <text
        y={subtitle ? -1.5 : 4.5}
        fill={palette.foreground}
        fontSize={TITLE.fontSize}
        fontWeight="bold"
      >
        {title}
      </text>{" "}
      {subtitle && (
        <text y={12} fill={palette.muted} fontSize={SUBTITLE.fontSize}>
          {subtitle}
        </text>
      )}{" "}
      {roles && (
        <Tag
          x={Math.max(-20, tagWidth(roles) - halfWidth - 4)}
          y={-halfHeight - 4}
          text={roles}
          fill={roleColour}
          textColour={palette.background}
        />
      )}{" "}
      {badges && (
        <Tag
          x={halfWidth + 6}
          y={halfHeight + 2}
          text={badges}
          fill={palette.background}
          textColour={palette.muted}
          stroke={palette.frame}
        />
      )}
    </g>
  );
});

/** The shape of a kind of node, as an icon beside text. */
export function Glyph({ kind }: { kind: Kind }): ReactNode {
  const { family, outline } = SHAPES[kind];
  const { fill, stroke } = PALETTES[theme.use()].families[family];
  return (
    <svg className="glyph" viewBox="-11 -8 22 16" role="img" aria-label={KIND_LABELS[kind]}>
      <path d={outline(10, 6.5, 4)} fill={fill} stroke={stroke} strokeWidth={1.3} />
    </svg>
  );
}
