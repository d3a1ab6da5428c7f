// Parses and formats times. A timestamp is kept as the server's text, which is RFC 3339 in UTC with
// nine decimals, because a `Date` would lose the nanoseconds.

import type { TimeZone } from "../preferences";

/**
 * `second` is the date and the time to the second. `clock` is the time of day to the millisecond.
 * `exact` has the date, every decimal and the time zone's offset.
 */
export type Precision = "second" | "clock" | "exact";

/** Returns the milliseconds since the Unix epoch, with a fraction. */
export function toMillis(time: string): number {
  return Date.parse(`${time.slice(0, 19)}Z`) + Number(`0${time.slice(19, -1)}`) * 1000;
}

/** Formats a timestamp. Text that is not a timestamp is returned unchanged. */
export function formatTime(time: string, zone: TimeZone, precision: Precision): string {
  const date = new Date(`${time.slice(0, 19)}Z`);
  if (Number.isNaN(date.getTime())) return time;
  const offsetMinutes = zone === "utc" ? 0 : -date.getTimezoneOffset();
  const text = new Date(date.getTime() + offsetMinutes * 60_000).toISOString().replace("T", " ");
  const offset = new Date(Math.abs(offsetMinutes) * 60_000).toISOString().slice(11, 16);
  switch (precision) {
    case "second":
      return text.slice(0, 19);
    case "clock":
      return text.slice(11, 19) + time.slice(19, 23);
    case "exact":
      return (
        text.slice(0, 19) +
        time.slice(19, -1) +
        (zone === "utc" ? "Z" : `${offsetMinutes < 0 ? "-" : "+"}${offset}`)
      );
  }
}

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
  ["µs", 0.001],
] as const;

/** Formats a duration in the largest unit that fits, such as "1.5 min". */
export function formatDuration(ms: number): string {
  const [name, unitMs] = UNITS.find(([, unitMs]) => ms >= unitMs) ?? UNITS[5];
  return `${Number((ms / unitMs).toFixed(ms < 10 * unitMs ? 1 : 0))} ${name}`;
}
