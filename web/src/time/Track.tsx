// The timeline's track: a histogram of the trace's events, with gaps and shortened pauses marked.
// Dragging on it, or moving its two handles, narrows the trace to a time range.

import { type KeyboardEvent, type PointerEvent, type ReactNode, useMemo, useState } from "react";
import type { HistoryMode } from "../navigation";
import { timeZone } from "../preferences";
import { edgesByTime, linkKey } from "../trace/graph";
import type { TraceState } from "../trace/state";
import { updateView } from "../trace/view";
import { formatDuration, formatTime, toMillis } from "./format";
import { lowerBound, positionOf, type TimeScale } from "./scale";

// These sizes are in pixels.
const MARGIN = 12;
const BAR_SPACING = 4;
const HEIGHT = 34;
const LABEL_WIDTH = 130;
/** A drag that is shorter than this is a click, which clears the time range. */
const MIN_DRAG = 3;

/** The labels of a trace that is shorter than this have no date. */
const HALF_DAY_MS = 43_200_000;

/** An inclusive range of indexes into the scale's times. A handle's `side` is 0 or 1. */
type IndexRange = [first: number, last: number];

/** A drag in progress: the positions at which it began and at which the pointer is. */
type Brush = { anchor: number; current: number };

/** Counts the events in each bar, by the bar's x coordinate. */
function histogram(
  events: { position: number }[],
  xOf: (position: number) => number,
): Map<number, number> {
  const counts = new Map<number, number>();
  for (const { position } of events) {
    const x = Math.round(xOf(position) / BAR_SPACING) * BAR_SPACING;
    counts.set(x, (counts.get(x) ?? 0) + 1);
  }
  return counts;
}

/** Returns the SVG path of a histogram, on a logarithmic scale that ends at `maxCount`. */
function barsPath(counts: Map<number, number>, maxCount: number): string {
  const heightOf = (count: number): number =>
    (HEIGHT - 6) * (Math.log1p(count) / Math.log1p(maxCount));
  return [...counts].map(([x, count]) => `M${x} ${HEIGHT}v${-heightOf(count)}`).join("");
}

/** Returns the indexes of the times that get a label: as many as fit, and always the last. */
function labelIndexes({ positions }: TimeScale, width: number): number[] {
  const indexes: number[] = [];
  let previousPosition = -1;
  for (const [index, position] of positions.entries()) {
    const spaceBefore = (position - previousPosition) * width;
    const spaceAfter = (1 - position) * width;
    if (spaceBefore >= LABEL_WIDTH && spaceAfter >= 1.3 * LABEL_WIDTH) {
      indexes.push(index);
      previousPosition = position;
    }
  }
  return [...indexes, positions.length - 1];
}

type Props = { trace: TraceState; scale: TimeScale; width: number };

export function Track({ trace, scale, width }: Props): ReactNode {
  const { view, unhidden, merged } = trace;
  const { times, positions, pauses } = scale;
  const zone = timeZone.use();
  const [brush, setBrush] = useState<Brush>();
  const xOf = (position: number): number => MARGIN + position * (width - 2 * MARGIN);

  const events = useMemo(
    () =>
      edgesByTime(unhidden).map((edge) => ({
        edge,
        position: positions[lowerBound(times, edge.start)]!,
      })),
    [unhidden, positions, times],
  );
  const selectedEvents = view.select
    ? events.filter(({ edge }) => [edge.cause, edge.effect, linkKey(edge)].includes(view.select!))
    : [];
  const counts = histogram(events, xOf);
  const maxCount = Math.max(1, ...counts.values());

  const lastIndex = times.length - 1;
  const range: IndexRange = [
    Math.min(lowerBound(times, view.from ?? ""), lastIndex),
    // The tilde sorts after every timestamp, and makes the bound inclusive.
    Math.max(lowerBound(times, `${view.until ?? ""}~`) - 1, 0),
  ];
  const setRange = ([first, last]: IndexRange, mode: HistoryMode): void => {
    const from = first > 0 ? times[first] : undefined;
    const until = last < lastIndex ? times[last] : undefined;
    updateView({ from, until }, mode);
  };

  // While the user drags, the handles follow the brush.
  const startPosition = brush ? Math.min(brush.anchor, brush.current) : positions[range[0]]!;
  const endPosition = brush ? Math.max(brush.anchor, brush.current) : positions[range[1]]!;
  const left = xOf(startPosition);
  const right = xOf(endPosition);

  const pointerPosition = ({ clientX, currentTarget }: PointerEvent): number =>
    (clientX - currentTarget.getBoundingClientRect().left - MARGIN) / (width - 2 * MARGIN);
  const onPointerDown = (event: PointerEvent): void => {
    const handle = (event.target as SVGElement).dataset.handle;
    event.currentTarget.setPointerCapture(event.pointerId);
    const current = pointerPosition(event);
    // A drag on one handle is anchored at the other.
    const anchor = handle ? positions[range[1 - Number(handle)]!]! : current;
    setBrush({ anchor, current });
  };
  const onPointerMove = (event: PointerEvent): void => {
    if (brush) setBrush({ ...brush, current: pointerPosition(event) });
  };
  const onPointerUp = (): void => {
    if (!brush) return;
    const first = lowerBound(positions, startPosition);
    const last = lowerBound(positions, endPosition + 1e-9) - 1;
    if (right - left < MIN_DRAG) setRange([0, lastIndex], "push");
    else if (first <= last) setRange([first, last], "push");
    setBrush(undefined);
  };
  const onHandleKeyDown = (side: number, event: KeyboardEvent): void => {
    const page = Math.ceil(times.length / 10);
    const deltas: Record<string, number> = {
      ArrowLeft: -1,
      ArrowRight: 1,
      PageDown: -page,
      PageUp: page,
      Home: -lastIndex,
      End: lastIndex,
    };
    const delta = deltas[event.key];
    if (delta === undefined) return;
    event.preventDefault();
    // A handle cannot pass the other.
    const min = side === 0 ? 0 : range[0];
    const max = side === 0 ? range[1] : lastIndex;
    const index = Math.min(Math.max(range[side]! + delta, min), max);
    setRange(range.with(side, index) as IndexRange, "replace");
  };

  const isShort = toMillis(times[lastIndex]!) - toMillis(times[0]!) < HALF_DAY_MS;
  return (
    <svg
      role="group"
      aria-label="Events over time"
      onPointerDown={onPointerDown}
      onPointerMove={onPointerMove}
      onPointerUp={onPointerUp}
    >
      {(brush ?? view.from ?? view.until) && (
        <rect className="time-range" x={left} width={right - left} height={HEIGHT} />
      )}
      {merged.gaps.map(({ start, end }, index) => {
        const from = xOf(positionOf(scale, start));
        const to = xOf(end ? positionOf(scale, end) : 1);
        return (
          <g key={index} className="gap">
            <rect x={from - 1} width={to - from + 2} height={HEIGHT} />
            <text x={Math.min(from + 3, width - 24)} y={10}>
              gap
            </text>
          </g>
        );
      })}
      <path className="axis" d={`M${xOf(0)} ${HEIGHT}H${xOf(1)}`} />
      {pauses.map(({ from, to, ms }) => (
        <g key={from} className="pause">
          <path d={`M${xOf(from) + 3} ${HEIGHT}H${xOf(to) - 3}`} />
          {xOf(to) - xOf(from) > 30 && (
            <text x={xOf((from + to) / 2)} y={HEIGHT - 6}>
              {formatDuration(ms)}
            </text>
          )}
        </g>
      ))}
      <path className="bars" d={barsPath(counts, maxCount)} />
      <path className="bars highlighted" d={barsPath(histogram(selectedEvents, xOf), maxCount)} />
      {labelIndexes(scale, width).map((index) => (
        <text
          key={index}
          x={xOf(positions[index]!)}
          y={HEIGHT + 15}
          textAnchor={index === lastIndex ? "end" : "start"}
        >
          {formatTime(times[index]!, zone, isShort ? "clock" : "second")}
        </text>
      ))}
      {[left, right].map((x, side) => (
        <rect
          key={side}
          className="handle"
          data-handle={side}
          x={x + (side ? 3 : -9)}
          y={6}
          width={6}
          height={HEIGHT - 8}
          rx={3}
          tabIndex={0}
          role="slider"
          aria-label={side ? "Until" : "From"}
          aria-valuemin={0}
          aria-valuemax={lastIndex}
          aria-valuenow={range[side]}
          aria-valuetext={formatTime(times[range[side]!]!, zone, "exact")}
          onKeyDown={(event) => onHandleKeyDown(side, event)}
        />
      ))}
    </svg>
  );
}
