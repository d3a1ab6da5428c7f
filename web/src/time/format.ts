// A time is the server's text: UTC, with nine decimals.
import type { Zone } from "../preferences";

export type Precision = "second" | "clock" | "exact";

/** Milliseconds, with a fraction. */
export function instant(time: string): number {
  return Date.parse(`${time.slice(0, 19)}Z`) + Number(`0${time.slice(19, -1)}`) * 1000;
}

export function formatTime(time: string, zone: Zone, precision: Precision): string {
  const date = new Date(`${time.slice(0, 19)}Z`);
  if (Number.isNaN(date.getTime())) return time;
  const minutes = zone === "utc" ? 0 : -date.getTimezoneOffset();
  const text = new Date(date.getTime() + minutes * 60_000).toISOString().replace("T", " ");
  const offset = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  switch (precision) {
    case "second":
      return text.slice(0, 19);
    case "clock":
      return text.slice(11, 19) + time.slice(19, 23);
    case "exact":
      return (
        text.slice(0, 19) +
        time.slice(19, -1) +
        (zone === "utc" ? "Z" : `${minutes < 0 ? "-" : "+"}${offset}`)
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

export function duration(ms: number): string {
  const [name, size] = UNITS.find(([, size]) => ms >= size) ?? UNITS[5];
  return `${Number((ms / size).toFixed(ms < 10 * size ? 1 : 0))} ${name}`;
}
