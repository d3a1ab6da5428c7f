import type { ReactNode } from "react";
import { zone } from "../preferences";
import { formatTime, type Precision } from "./format";

export function Time({ of, to = "second" }: { of: string; to?: Precision }): ReactNode {
  const shown = zone.use();
  return <time title={formatTime(of, shown, "exact")}>{formatTime(of, shown, to)}</time>;
}
