// The camera, which pans and zooms the graph. Its position is saved in the URL.

import { select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity } from "d3-zoom";
import { type RefObject, useEffect, useLayoutEffect, useMemo, useRef, useState } from "react";
import { updateView } from "../trace/view";
import type { Box, Point, Size } from "./layout";

/** The point of the graph that is at the centre of the viewport, and the zoom factor. */
export type Camera = Point & { scale: number };

const MIN_SCALE = 0.005;
const MAX_SCALE = 3;
/** Fitting does not enlarge a small graph beyond this scale. */
const MAX_FIT_SCALE = 1.15;
/** The URL is updated once the camera has been still for this long. */
const DEBOUNCE_MS = 300;

function formatCamera({ x, y, scale }: Camera): string {
  return `${Math.round(x)},${Math.round(y)},${Number(scale.toPrecision(3))}`;
}

function parseCamera(text = ""): Camera | undefined {
  const [x = NaN, y = NaN, scale = NaN] = text.split(",").map(Number);
  const isValid = Number.isFinite(x + y) && scale >= MIN_SCALE && scale <= MAX_SCALE;
  return isValid ? { x, y, scale } : undefined;
}

/** Returns the camera that shows the whole box in a viewport of the given size. */
export function cameraToFit(box: Box, { width, height }: Size): Camera {
  const scale = Math.min(MAX_FIT_SCALE, width / box.width, height / box.height);
  return { x: box.x, y: box.y, scale };
}

/** Returns the part of the graph that a viewport of the given size shows. */
export function visibleArea({ x, y, scale }: Camera, { width, height }: Size): Box {
  return { x, y, width: width / scale, height: height / scale };
}

/** Clamps a value to an interval of `length` around `centre`. A negative length gives `centre`. */
export function clampAround(value: number, centre: number, length: number): number {
  return length < 0 ? centre : Math.min(Math.max(value, centre - length / 2), centre + length / 2);
}

/** Returns the camera, panned no further than it takes to have the box in sight. */
export function cameraToReveal(box: Box, camera: Camera, size: Size): Camera {
  const { width, height } = visibleArea(camera, size);
  return {
    x: clampAround(camera.x, box.x, width - box.width),
    y: clampAround(camera.y, box.y, height - box.height),
    scale: camera.scale,
  };
}

function targetInUrl(): string | null {
  return new URLSearchParams(location.search).get("target");
}

/**
 * Returns the camera of an SVG element, and a function that moves it. Dragging and the wheel pan;
 * pinching, or the wheel with Ctrl, zooms. `urlCamera` is the URL's `camera` parameter, and
 * `defaultCamera` is used if that is missing or invalid.
 */
export function useCamera(
  svg: RefObject<SVGSVGElement | null>,
  size: Size,
  urlCamera: string | undefined,
  defaultCamera: () => Camera,
): [Camera, (camera: Camera) => void] {
  const [camera, setCamera] = useState(() => parseCamera(urlCamera) ?? defaultCamera());

  // Follow changes of the URL that this hook did not make, such as those of the Back button.
  const [lastUrlCamera, setLastUrlCamera] = useState(urlCamera);
  if (urlCamera !== lastUrlCamera) {
    setLastUrlCamera(urlCamera);
    if (urlCamera !== formatCamera(camera)) setCamera(parseCamera(urlCamera) ?? defaultCamera());
  }

  const timer = useRef<number>(undefined);
  const moveCamera = ({ x, y, scale }: Camera): void => {
    const next = { x, y, scale: Math.min(Math.max(scale, MIN_SCALE), MAX_SCALE) };
    const target = targetInUrl();
    setCamera(next);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      // The user may have opened another trace in the meantime.
      if (targetInUrl() === target) updateView({ camera: formatCamera(next) }, "replace");
    }, DEBOUNCE_MS);
  };
  useEffect(() => () => clearTimeout(timer.current), []);

  const zoomBehaviour = useMemo(
    () => zoom<SVGSVGElement, unknown>().scaleExtent([MIN_SCALE, MAX_SCALE]),
    [],
  );
  useLayoutEffect(() => {
    const { width, height } = size;
    const { x, y, scale } = camera;
    const selection = select(svg.current!);
    zoomBehaviour
      // A press on a node drags that node, and not the camera.
      .filter((event: MouseEvent) =>
        event.type === "wheel"
          ? event.ctrlKey
          : !event.button && !(event.target as Element).closest("[data-node]"),
      )
      .wheelDelta(
        ({ deltaY }: WheelEvent) => -Math.sign(deltaY) * Math.min(Math.abs(deltaY) / 50, 0.3),
      )
      .on("zoom", ({ transform }: D3ZoomEvent<SVGSVGElement, unknown>) => {
        const [x, y] = transform.invert([width / 2, height / 2]);
        moveCamera({ x, y, scale: transform.k });
      });
    // d3 keeps its transform in `__zoom`. Setting that directly does not fire a zoom event.
    const transform = zoomIdentity
      .translate(width / 2 - scale * x, height / 2 - scale * y)
      .scale(scale);
    selection.property("__zoom", transform).call(zoomBehaviour).on("dblclick.zoom", null);
    selection.on("wheel.pan", (event: WheelEvent) => {
      event.preventDefault();
      if (event.ctrlKey) return;
      moveCamera({ x: x + event.deltaX / scale, y: y + event.deltaY / scale, scale });
    });
  });
  return [camera, moveCamera];
}
