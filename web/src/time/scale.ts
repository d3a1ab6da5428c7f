// Maps times to positions on the timeline. An attack takes a second, and the login before it may be
// a day old. So the timeline is linear except for its long pauses, which are shortened and marked.

import { toMillis } from "./format";

const MAX_PAUSES = 6;
/** The width of a shortened pause, as a fraction of all the time that is drawn to scale. */
const PAUSE_WIDTH = 0.09;

export interface TimeScale {
  /** The distinct timestamps of the events, in order. */
  times: string[];
  /** The position of each of `times`, from 0 to 1. */
  positions: number[];
  /** The shortened pauses: the positions of their ends, and their real lengths. */
  pauses: { from: number; to: number; ms: number }[];
}

export function buildScale(timestamps: string[]): TimeScale {
  const times = [...new Set(timestamps)].sort();
  const millis = times.map(toMillis);
  const intervals = millis.slice(1).map((ms, index) => ms - millis[index]!);

  // An interval is a pause if it is longer than all the shorter ones together, and so is any
  // longer interval.
  const longest = intervals.toSorted((a, b) => b - a).slice(0, MAX_PAUSES);
  let remainingMs = intervals.reduce((sum, ms) => sum + ms, 0);
  let minPauseMs = Infinity;
  let pauseWidthMs = 0;
  for (const ms of longest) {
    remainingMs -= ms;
    if (ms > remainingMs && remainingMs > 0.001) {
      minPauseMs = ms;
      pauseWidthMs = remainingMs * PAUSE_WIDTH;
    }
  }

  const offsets = [0];
  for (const ms of intervals)
    offsets.push(offsets.at(-1)! + (ms >= minPauseMs ? pauseWidthMs : ms));
  const total = offsets.at(-1)!;
  const positions = offsets.map((offset) => (total > 0 ? offset / total : 0.5));
  const pauses = intervals.flatMap((ms, index) =>
    ms >= minPauseMs ? [{ from: positions[index]!, to: positions[index + 1]!, ms }] : [],
  );
  return { times, positions, pauses };
}

/** Returns the index of the first of the sorted values that is not less than `wanted`. */
export function lowerBound<T>(values: T[], wanted: T): number {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle]! < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Returns the position of any time, by interpolating between the events around it. */
export function positionOf({ times, positions }: TimeScale, time: string): number {
  const next = lowerBound(times, time);
  if (next === times.length) return 1;
  if (next === 0) return times[0] === time ? positions[0]! : 0;
  const start = toMillis(times[next - 1]!);
  const end = toMillis(times[next]!);
  const fraction = end > start ? (toMillis(time) - start) / (end - start) : 1;
  return positions[next - 1]! + fraction * (positions[next]! - positions[next - 1]!);
}
