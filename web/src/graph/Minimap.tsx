// A small outline of the whole graph, with the visible area marked. Pressing or dragging on it pans
// the camera.

import type { PointerEvent, ReactNode } from "react";
import type { Graph } from "../trace/graph";
import type { Palette } from "./appearance";
import type { Box, Layout, Point } from "./layout";
import { Outline } from "./Outline";

type Props = {
  graph: Graph;
  layout: Layout;
  palette: Palette;
  bounds: Box;
  visible: Box;
  onPan: (to: Point) => void;
};

/** Moves a box's `x` and `y` from its centre to its top left corner, as SVG needs them. */
function toSvgRect({ x, y, width, height }: Box): Box {
  return { x: x - width / 2, y: y - height / 2, width, height };
}

export function Minimap({ bounds, visible, onPan, ...outlineProps }: Props): ReactNode {
  const onPointer = (event: PointerEvent<SVGSVGElement>): void => {
    const matrix = event.currentTarget.getScreenCTM()?.inverse();
    if (event.buttons === 1)
      onPan(new DOMPoint(event.clientX, event.clientY).matrixTransform(matrix));
  };
  return (
    <svg
      className="minimap"
      viewBox={Object.values(toSvgRect(bounds)).join(" ")}
      onPointerDown={onPointer}
      onPointerMove={onPointer}
      aria-hidden
    >
      <Outline {...outlineProps} hasLinks={false} />
      <rect {...toSvgRect(visible)} className="visible-area" />
    </svg>
  );
}
