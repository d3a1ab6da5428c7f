// Shows a timestamp in the user's time zone, with the exact time as its tooltip.

import type { ReactNode } from "react";
import { timeZone } from "../preferences";
import { formatTime, type Precision } from "./format";

export function Time({
  value,
  precision = "second",
}: {
  value: string;
  precision?: Precision;
}): ReactNode {
  const zone = timeZone.use();
  return <time title={formatTime(value, zone, "exact")}>{formatTime(value, zone, precision)}</time>;
}
