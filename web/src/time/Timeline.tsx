import {
  type KeyboardEvent,
  type PointerEvent,
  type ReactNode,
  useMemo,
  useRef,
  useState,
} from "react";
import { useSize } from "../graph/camera";
import { zone } from "../preferences";
import { count } from "../text";
import { edgesOf, linkKey } from "../trace/scene";
import type { Stage } from "../trace/stage";
import { askAgain, change } from "../trace/view";
import { duration, formatTime, instant } from "./format";
import { lowerBound, placeOf, type Scale, scaleOf } from "./scale";

const [MARGIN, BAR, HEIGHT] = [12, 4, 34];
const LABEL_WIDTH = 130;

/** The first and the last of the scale's times that are chosen. */
type Range = [number, number];

function bars(places: number[], x: (place: number) => number, least = 1): [string, number] {
  const counts = new Map<number, number>();
  for (const place of places) {
    const bar = Math.round(x(place) / BAR) * BAR;
    counts.set(bar, (counts.get(bar) ?? 0) + 1);
  }
  const most = Math.max(least, ...counts.values());
  const height = (number: number): number => (HEIGHT - 6) * (Math.log1p(number) / Math.log1p(most));
  return [
    [...counts].map(([bar, number]) => `M${bar} ${HEIGHT}v${-height(number)}`).join(""),
    most,
  ];
}

/** Labels stand at events, as many as have room. */
function ticks({ places }: Scale, width: number): number[] {
  const chosen: number[] = [];
  for (const [at, place] of places.entries()) {
    const room = (place - (places[chosen.at(-1) ?? -1] ?? -1)) * width;
    if (room >= LABEL_WIDTH && (1 - place) * width >= 1.3 * LABEL_WIDTH) chosen.push(at);
  }
  return [...chosen, places.length - 1];
}

function Track({ stage, scale, width }: { stage: Stage; scale: Scale; width: number }): ReactNode {
  const { view, unhidden, scene } = stage;
  const { times, places, pauses } = scale;
  const shown = zone.use();
  const [brush, setBrush] = useState<[number, number]>();
  const x = (place: number): number => MARGIN + place * (width - 2 * MARGIN);
  const marks = useMemo(
    () =>
      edgesOf(unhidden).map((edge) => ({ edge, place: places[lowerBound(times, edge.start)]! })),
    [unhidden, places, times],
  );
  const lit = view.select
    ? marks.filter(({ edge }) => [edge.cause, edge.effect, linkKey(edge)].includes(view.select!))
    : [];
  const [all, most] = bars(
    marks.map((mark) => mark.place),
    x,
  );
  const last = times.length - 1;
  const range: Range = [
    Math.min(lowerBound(times, view.from ?? ""), last),
    Math.max(lowerBound(times, `${view.until ?? ""}~`) - 1, 0),
  ];
  const set = ([first, end]: Range, how: "push" | "replace"): void =>
    change(
      { from: first > 0 ? times[first] : undefined, until: end < last ? times[end] : undefined },
      how,
    );

  const placeAt = ({ clientX, currentTarget }: PointerEvent): number =>
    (clientX - currentTarget.getBoundingClientRect().left - MARGIN) / (width - 2 * MARGIN);
  const begin = (event: PointerEvent): void => {
    const handle = (event.target as SVGElement).dataset.handle;
    event.currentTarget.setPointerCapture(event.pointerId);
    setBrush([handle ? places[range[1 - Number(handle)]!]! : placeAt(event), placeAt(event)]);
  };
  const finish = (): void => {
    const [from = 0, to = 0] = brush?.toSorted((a, b) => a - b) ?? [];
    const chosen: Range = [lowerBound(places, from), lowerBound(places, to + 1e-9) - 1];
    if (brush && x(to) - x(from) < 3) set([0, last], "push");
    else if (brush && chosen[0] <= chosen[1]) set(chosen, "push");
    setBrush(undefined);
  };
  const nudge = (side: number) => (event: KeyboardEvent) => {
    const page = Math.ceil(times.length / 10);
    const steps = {
      ArrowLeft: -1,
      ArrowRight: 1,
      PageDown: -page,
      PageUp: page,
      Home: -last,
      End: last,
    };
    const by = steps[event.key as keyof typeof steps] as number | undefined;
    if (by === undefined) return;
    event.preventDefault();
    const [least, greatest] = side === 0 ? [0, range[1]] : [range[0], last];
    set(
      range.with(side, Math.min(Math.max(range[side]! + by, least), greatest)) as Range,
      "replace",
    );
  };

  const [left = 0, right = 0] = (
    brush?.toSorted((a, b) => a - b) ?? range.map((at) => places[at]!)
  ).map(x);
  const isOneDay = instant(times[last]!) - instant(times[0]!) < 86_400_000 / 2;
  return (
    <svg
      role="group"
      aria-label="Events over time"
      onPointerDown={begin}
      onPointerMove={(event) => brush && setBrush([brush[0], placeAt(event)])}
      onPointerUp={finish}
    >
      {(brush ?? view.from ?? view.until) && (
        <rect className="chosen" x={left} width={right - left} height={HEIGHT} />
      )}
      {scene.gaps.map(({ start, end }, at) => {
        const [from, to] = [x(placeOf(scale, start)), x(end ? placeOf(scale, end) : 1)];
        return (
          <g key={at} className="gap">
            <rect x={from - 1} width={to - from + 2} height={HEIGHT} />
            <text x={Math.min(from + 3, width - 24)} y={10}>
              gap
            </text>
          </g>
        );
      })}
      <path className="axis" d={`M${x(0)} ${HEIGHT}H${x(1)}`} />
      {pauses.map(({ from, to, ms }) => (
        <g key={from} className="pause">
          <path d={`M${x(from) + 3} ${HEIGHT}H${x(to) - 3}`} />
          {x(to) - x(from) > 30 && (
            <text x={x((from + to) / 2)} y={HEIGHT - 6}>
              {duration(ms)}
            </text>
          )}
        </g>
      ))}
      <path className="bars" d={all} />
      <path
        className="bars lit"
        d={
          bars(
            lit.map((mark) => mark.place),
            x,
            most,
          )[0]
        }
      />
      {ticks(scale, width).map((at) => (
        <text
          key={at}
          x={x(places[at]!)}
          y={HEIGHT + 15}
          textAnchor={at === last ? "end" : "start"}
        >
          {formatTime(times[at]!, shown, isOneDay ? "clock" : "second")}
        </text>
      ))}
      {[left, right].map((at, side) => (
        <rect
          key={side}
          className="handle"
          data-handle={side}
          {...{ x: at + (side ? 3 : -9), y: 6, width: 6, height: HEIGHT - 8, rx: 3, tabIndex: 0 }}
          role="slider"
          aria-label={side ? "Until" : "From"}
          aria-valuemin={0}
          aria-valuemax={last}
          aria-valuenow={range[side]}
          aria-valuetext={formatTime(times[range[side]!]!, shown, "exact")}
          onKeyDown={nudge(side)}
        />
      ))}
    </svg>
  );
}

export function Timeline({ stage }: { stage: Stage }): ReactNode {
  const { view, unhidden } = stage;
  const track = useRef<HTMLDivElement>(null);
  const shown = zone.use();
  const size = useSize(track);
  const starts = useMemo(() => edgesOf(unhidden).map((edge) => edge.start), [unhidden]);
  const scale = useMemo(() => scaleOf(starts), [starts]);
  const [from = starts[0], until = starts.at(-1)] = [view.from, view.until];
  const isNarrowed = view.from ?? view.until;
  return (
    <section className="timeline" aria-label="Timeline">
      <div className="row">
        <strong>Timeline</strong>
        <span className="muted">
          {from && until
            ? `${formatTime(from, shown, "second")}, ${duration(instant(until) - instant(from))}`
            : count(0, "event")}
        </span>
        <span className="grow" />
        {isNarrowed ? (
          <>
            <button
              className="chip"
              onClick={() =>
                askAgain({ at: until, since: view.from, from: view.from, until: view.until })
              }
            >
              Trace again in this time
            </button>
            <button className="chip" onClick={() => change({ from: undefined, until: undefined })}>
              All times
            </button>
          </>
        ) : (
          <span className="muted">Drag to narrow the trace</span>
        )}
      </div>
      <div className="track" ref={track}>
        {size && starts.length > 0 && <Track stage={stage} scale={scale} width={size.width} />}
      </div>
    </section>
  );
}
