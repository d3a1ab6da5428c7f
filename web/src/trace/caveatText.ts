// Describes in words what a trace may be missing, for both the page and the exports.

import type { BlindSpot, Gap, HostSeal, Truncation } from "../api/types";
import type { TimeZone } from "../preferences";
import { pluralize } from "../text";
import { formatTime } from "../time/format";
import type { TraceState } from "./state";

const LIMIT_NAMES = {
  depth: "its depth",
  "max-nodes": "its limit on nodes",
  "max-memory": "its limit on memory",
  timeout: "its limit on time",
};

export function describeGap({ host, start, end, lost, reason }: Gap, zone: TimeZone): string {
  const until = end ? `to ${formatTime(end, zone, "second")}` : "on";
  const records = lost ? ` (${pluralize(lost, "record")})` : "";
  return `${host}, from ${formatTime(start, zone, "second")} ${until}: ${reason}${records}.`;
}

export function describeBlindSpot({ host, reason }: BlindSpot): string {
  return `${host}: ${reason}.`;
}

export function describeSeal(seal: HostSeal, zone: TimeZone): string {
  const { host, state, sessions, verified_sessions, verified_until, imports } = seal;
  const until = verified_until
    ? `, the latest up to ${formatTime(verified_until, zone, "clock")}`
    : "";
  const imported = imports
    ? `. Imported logs: ${imports.state}; ${imports.verified_sessions} of ${imports.sessions} verified`
    : "";
  return `${host}: ${state}; ${verified_sessions} of ${pluralize(sessions, "session")} verified${until}${imported}`;
}

export function describeTruncation({ direction, limit, frontier }: Truncation): string {
  const neighbours = direction === "back" ? "causes" : "effects";
  return `The trace hit ${LIMIT_NAMES[limit]}, so ${pluralize(frontier.length, "node")} may have more ${neighbours}.`;
}

/** Returns phrases that count the nodes that are shown, and those left out for each reason. */
export function describeNodeCounts({ merged, shown, unhidden }: TraceState): string[] {
  const omitted = {
    folded: merged.foldedCount,
    hidden: merged.nodes.size - unhidden.nodes.size,
    "outside the chosen time": unhidden.nodes.size - shown.nodes.size,
  };
  const hosts = [...new Set([...shown.nodes.values()].map((node) => node.host))];
  const omissions = Object.entries(omitted).filter(([, amount]) => amount > 0);
  return [
    `${pluralize(shown.nodes.size, "node")} on ${hosts.length === 1 ? hosts[0] : pluralize(hosts.length, "host")}`,
    ...omissions.map(([reason, amount]) => pluralize(amount, reason, reason)),
  ];
}
