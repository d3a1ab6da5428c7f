// The interactive graph. It connects the drawing to the camera, the pointer and the keyboard, and
// shows only an outline of a large graph that is zoomed far out.

import { Maximize, ZoomIn, ZoomOut } from "lucide-react";
import {
  type KeyboardEvent,
  type MouseEvent,
  type PointerEvent,
  type ReactNode,
  useEffect,
  useEffectEvent,
  useMemo,
  useRef,
  useState,
} from "react";
import { theme } from "../preferences";
import { pinNode } from "../trace/actions";
import type { TraceState } from "../trace/state";
import { select } from "../trace/view";
import { IconButton } from "../ui/Controls";
import { useSize } from "../ui/useSize";
import { PALETTES } from "./appearance";
import {
  type Camera,
  cameraToFit,
  cameraToReveal,
  clampAround,
  useCamera,
  visibleArea,
} from "./camera";
import { Drawing, GroupFrames } from "./Drawing";
import { boundingBox, contains, graphBounds, moveNode, type Point, type Size } from "./layout";
import { Legend } from "./Legend";
import { Minimap } from "./Minimap";
import { Landmark, Outline } from "./Outline";
import { handleShortcut } from "./shortcuts";

/** The scale from which labels can be read. */
const READABLE_SCALE = 0.8;
/** The scale below which a large graph is only outlined. */
const OVERVIEW_SCALE = 0.3;
/** A graph is large if it has more nodes than this. */
const LARGE_GRAPH_NODES = 300;
const MARGIN = 40;
/** The room below a graph that lets its last row open above the minimap. */
const MINIMAP_CLEARANCE = 120;
const ZOOM_STEP = 1.4;
/** A press on a node becomes a drag once the pointer has moved by more pixels than this. */
const DRAG_THRESHOLD = 4;

/** A press on a node. `start` and `offset` are in graph coordinates. */
type Drag = { id: string; start: Point; offset: Point };

/**
 * Returns the camera with which a graph opens. A graph that is readable as a whole opens whole, and
 * so does a large one. Any other opens at a readable scale, on the selected node or the target.
 */
function initialCamera({ view, merged, layout, shown }: TraceState, size: Size): Camera {
  const bounds = graphBounds(shown, layout, MARGIN);
  const fitted = cameraToFit(bounds, size);
  const focus = layout.boxes.get(view.select ?? "") ?? layout.boxes.get([...merged.roots][0] ?? "");
  const isReadable = fitted.scale >= READABLE_SCALE - 0.1;
  if (isReadable || shown.nodes.size > LARGE_GRAPH_NODES || !focus) return fitted;
  const { width, height } = visibleArea({ ...fitted, scale: READABLE_SCALE }, size);
  return {
    x: clampAround(focus.x, bounds.x, bounds.width - width),
    y: clampAround(
      focus.y,
      bounds.y + MINIMAP_CLEARANCE / 2,
      bounds.height + MINIMAP_CLEARANCE - height,
    ),
    scale: READABLE_SCALE,
  };
}

/** Returns the id of the node, or the key of the link, that an event has hit. */
function hitTest({ target }: MouseEvent, kind: "node" | "link"): string | undefined {
  return (target as Element).closest<SVGElement>(`[data-${kind}]`)?.dataset[kind];
}

function Viewport({ trace, size }: { trace: TraceState; size: Size }): ReactNode {
  const { merged, shown, unhidden, view, addedIds } = trace;
  const svg = useRef<SVGSVGElement>(null);
  const palette = PALETTES[theme.use()];
  const [drag, setDrag] = useState<Drag>();
  const bounds = useMemo(
    () => graphBounds(unhidden, trace.layout, MARGIN),
    [unhidden, trace.layout],
  );
  const [camera, moveCamera] = useCamera(svg, size, view.camera, () => initialCamera(trace, size));
  const { scale } = camera;
  const isLarge = shown.nodes.size > LARGE_GRAPH_NODES;
  const isOverview = isLarge && scale < OVERVIEW_SCALE;
  const isDragging = drag && Math.hypot(drag.offset.x, drag.offset.y) * scale > DRAG_THRESHOLD;
  const draggedBox = isDragging && trace.layout.boxes.get(drag.id);
  const layout = draggedBox
    ? moveNode(trace.layout, drag.id, {
        x: draggedBox.x + drag.offset.x,
        y: draggedBox.y + drag.offset.y,
      })
    : trace.layout;

  // The camera follows the selection and any added nodes, but not on the first render, where that
  // would override the camera in the URL.
  const isMounted = useRef(false);
  const reveal = useEffectEvent((ids: string[]) => {
    const boxes = ids.flatMap((id) => trace.layout.boxes.get(id) ?? []);
    if (!isMounted.current || boxes.length === 0) return;
    const from = isOverview ? { ...camera, scale: READABLE_SCALE } : camera;
    const next = cameraToReveal(boundingBox(boxes, MARGIN), from, size);
    if (next.x !== camera.x || next.y !== camera.y || next.scale !== scale) moveCamera(next);
  });
  // For a selected link, whose key is "id~id", one of its two nodes is revealed.
  useEffect(() => reveal(view.select?.split("~").slice(-1) ?? []), [view.select]);
  useEffect(() => reveal(addedIds), [addedIds]);
  useEffect(() => {
    isMounted.current = true;
  }, []);

  const zoomBy = (factor: number): void => moveCamera({ ...camera, scale: scale * factor });
  const fit = (): void => moveCamera(cameraToFit(bounds, size));
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "+" || event.key === "=") zoomBy(ZOOM_STEP);
    else if (event.key === "-") zoomBy(1 / ZOOM_STEP);
    else if (event.key === "0") fit();
    else if (handleShortcut(trace, event.key, event.shiftKey)) event.preventDefault();
  };
  const toGraphPoint = ({ clientX, clientY }: MouseEvent): Point => {
    const { left, top } = svg.current!.getBoundingClientRect();
    return {
      x: camera.x + (clientX - left - size.width / 2) / scale,
      y: camera.y + (clientY - top - size.height / 2) / scale,
    };
  };
  const onPointerDown = (event: PointerEvent): void => {
    const id = event.button === 0 && hitTest(event, "node");
    if (!id) return;
    (event.target as Element).setPointerCapture(event.pointerId);
    setDrag({ id, start: toGraphPoint(event), offset: { x: 0, y: 0 } });
  };
  const onPointerMove = (event: PointerEvent): void => {
    const { x, y } = toGraphPoint(event);
    if (drag) setDrag({ ...drag, offset: { x: x - drag.start.x, y: y - drag.start.y } });
  };
  const onPointerUp = (): void => {
    if (isDragging) pinNode(trace, drag.id, drag.offset.x, drag.offset.y);
    else if (drag) trace.choose(drag.id);
    setDrag(undefined);
  };
  const onClick = (event: MouseEvent): void => {
    const linkKey = hitTest(event, "link");
    if (linkKey) trace.choose(linkKey);
    else if (isOverview) moveCamera({ ...toGraphPoint(event), scale: READABLE_SCALE });
    else if (!hitTest(event, "node")) select(undefined);
  };

  const visible = visibleArea(camera, size);
  const translateX = size.width / 2 - scale * camera.x;
  const translateY = size.height / 2 - scale * camera.y;
  const selected = view.select ?? "";
  const activeElementId = !isOverview && shown.nodes.has(selected) ? `node-${selected}` : undefined;
  return (
    <>
      <svg
        ref={svg}
        className={isOverview ? "graph overview" : "graph"}
        role={isOverview || shown.nodes.size === 0 ? "img" : "listbox"}
        aria-label="The graph, from cause to effect. The arrow keys go from node to node."
        aria-activedescendant={activeElementId}
        tabIndex={0}
        onKeyDown={onKeyDown}
        onPointerDown={onPointerDown}
        onPointerMove={onPointerMove}
        onPointerUp={onPointerUp}
        onClick={onClick}
        onPointerCancel={() => setDrag(undefined)}
      >
        <g transform={`translate(${translateX} ${translateY}) scale(${scale})`}>
          {isOverview ? (
            <>
              <GroupFrames graph={shown} layout={layout} palette={palette} />
              <Outline graph={shown} layout={layout} palette={palette} hasLinks />
              <Landmark
                box={layout.boxes.get([...merged.roots][0] ?? "")}
                scale={scale}
                text="target"
                colour={palette.foreground}
                halo={palette.background}
              />
              {!merged.roots.has(selected) && (
                <Landmark
                  box={layout.boxes.get(selected)}
                  scale={scale}
                  text="selected"
                  colour={palette.accent}
                  halo={palette.background}
                />
              )}
            </>
          ) : (
            <Drawing
              trace={trace}
              layout={layout}
              palette={palette}
              selected={view.select}
              visible={isLarge ? visible : undefined}
            />
          )}
        </g>
      </svg>
      {isOverview && <p className="hint">Click anywhere to look closer.</p>}
      {!contains(visible, bounds, MARGIN) && (
        <Minimap
          graph={shown}
          layout={layout}
          palette={palette}
          bounds={bounds}
          visible={visible}
          onPan={({ x, y }) => moveCamera({ x, y, scale })}
        />
      )}
      <Legend graph={shown}>
        <IconButton icon={ZoomOut} label="Zoom out" onClick={() => zoomBy(1 / ZOOM_STEP)} />
        <IconButton icon={ZoomIn} label="Zoom in" onClick={() => zoomBy(ZOOM_STEP)} />
        <IconButton icon={Maximize} label="Fit" onClick={fit} />
      </Legend>
    </>
  );
}

/** Measures the space for the graph, and then fills it. */
export function Canvas({ trace }: { trace: TraceState }): ReactNode {
  const frame = useRef<HTMLDivElement>(null);
  const size = useSize(frame);
  return (
    <div className="canvas">
      <div className="frame" ref={frame} />
      {size && <Viewport trace={trace} size={size} />}
    </div>
  );
}
