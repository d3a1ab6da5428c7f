// Exports the graph as an SVG or PNG picture, always in the light theme.

import type { ReactNode } from "react";
import { PALETTES, SANS_FONT } from "../graph/appearance";
import { Drawing } from "../graph/Drawing";
import { graphBounds } from "../graph/layout";
import { pluralize } from "../text";
import { describeNodeCounts } from "../trace/caveatText";
import type { TraceState } from "../trace/state";
import { renderToMarkup } from "./files";

const MIN_WIDTH = 560;
/** The longest side of a PNG, in pixels. Browsers refuse a much larger canvas. */
const MAX_SIDE = 8000;

/**
 * The graph as a standalone SVG. Its caption says what is left out, because a picture is shared
 * without the page around it.
 */
export function Picture({ trace }: { trace: TraceState }): ReactNode {
  const { shown, layout, merged } = trace;
  const palette = PALETTES.light;
  const bounds = graphBounds(shown, layout, 56);
  const width = Math.ceil(Math.max(bounds.width, MIN_WIDTH));
  const height = Math.ceil(bounds.height);
  const x = bounds.x - width / 2;
  const y = bounds.y - height / 2;
  const caption = [
    ...describeNodeCounts(trace),
    pluralize(merged.gaps.length, "gap"),
    pluralize(merged.blindSpots.length, "blind spot"),
  ];
  if (merged.truncations.length > 0) caption.push("cut short");
  return (
    <svg
      width={width}
      height={height}
      viewBox={`${x} ${y} ${width} ${height}`}
      role="img"
      aria-label="The graph"
    >
      <rect x={x} y={y} width={width} height={height} fill={palette.background} />
      <Drawing trace={trace} layout={layout} palette={palette} />
      <text
        x={x + 34}
        y={y + height - 14}
        fill={palette.muted}
        fontSize={11}
        fontFamily={SANS_FONT}
      >
        {caption.join(" · ")}
      </text>
    </svg>
  );
}

export function exportSvg(trace: TraceState): Blob {
  const serialize = ({ firstChild }: HTMLElement): string =>
    new XMLSerializer().serializeToString(firstChild!);
  return new Blob([renderToMarkup(<Picture trace={trace} />, serialize)], {
    type: "image/svg+xml",
  });
}

export async function exportPng(trace: TraceState): Promise<Blob> {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(exportSvg(trace)) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const scale = Math.min(2, MAX_SIDE / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(image.width * scale, image.height * scale);
  canvas.getContext("2d")!.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}
