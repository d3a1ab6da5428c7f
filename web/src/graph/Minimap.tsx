import type { PointerEvent, ReactNode } from "react";
import type { Graph } from "../trace/scene";
import type { Box, Layout, Point } from "./layout";
import type { Palette } from "./look";
import { Outline } from "./Outline";

type Props = {
  graph: Graph;
  layout: Layout;
  palette: Palette;
  whole: Box;
  window: Box;
  go: (to: Point) => void;
};

function corner({ x, y, width, height }: Box): Box {
  return { x: x - width / 2, y: y - height / 2, width, height };
}

export function Minimap({ whole, window, go, ...drawn }: Props): ReactNode {
  const follow = (event: PointerEvent<SVGSVGElement>): void => {
    const matrix = event.currentTarget.getScreenCTM()?.inverse();
    if (event.buttons === 1) go(new DOMPoint(event.clientX, event.clientY).matrixTransform(matrix));
  };
  return (
    <svg
      className="minimap"
      viewBox={Object.values(corner(whole)).join(" ")}
      onPointerDown={follow}
      onPointerMove={follow}
      aria-hidden
    >
      <Outline {...drawn} hasLinks={false} />
      <rect {...corner(window)} className="window" />
    </svg>
  );
}
