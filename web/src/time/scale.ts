// An attack takes a second, and the login before it may be a day old. So the timeline is to scale but
// for its long pauses, which are shortened and marked.
import { instant } from "./format";

const MAX_PAUSES = 6;
/** Of the time that is to scale. */
const PAUSE_WIDTH = 0.09;

export interface Scale {
  times: string[];
  /** For each of `times`, from 0 to 1. */
  places: number[];
  pauses: { from: number; to: number; ms: number }[];
}

export function scaleOf(all: string[]): Scale {
  const times = [...new Set(all)].sort();
  const instants = times.map(instant);
  const steps = instants.slice(1).map((ms, at) => ms - instants[at]!);
  const longest = steps.toSorted((a, b) => b - a).slice(0, MAX_PAUSES);
  let rest = steps.reduce((sum, ms) => sum + ms, 0);
  let [limit, width] = [Infinity, 0];
  for (const ms of longest) {
    rest -= ms;
    if (ms > rest && rest > 0.001) [limit, width] = [ms, rest * PAUSE_WIDTH];
  }
  const sums = [0];
  for (const ms of steps) sums.push(sums.at(-1)! + (ms >= limit ? width : ms));
  const total = sums.at(-1)!;
  const places = sums.map((sum) => (total > 0 ? sum / total : 0.5));
  const pauses = steps.flatMap((ms, at) =>
    ms >= limit ? [{ from: places[at]!, to: places[at + 1]!, ms }] : [],
  );
  return { times, places, pauses };
}

/** The position of the first value that is not below `wanted`. */
export function lowerBound<T>(values: T[], wanted: T): number {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle]! < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function placeOf({ times, places }: Scale, time: string): number {
  const next = lowerBound(times, time);
  if (next === times.length) return 1;
  if (next === 0) return times[0] === time ? places[0]! : 0;
  const [start, end] = [instant(times[next - 1]!), instant(times[next]!)];
  const share = end > start ? (instant(time) - start) / (end - start) : 1;
  return places[next - 1]! + share * (places[next]! - places[next - 1]!);
}
