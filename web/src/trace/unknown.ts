// What an answer does not know, in words, for the page and for what is exported.
import type { BlindSpot, Gap, HostSeal, Truncated } from "../api/types";
import type { Zone } from "../preferences";
import { count } from "../text";
import { formatTime } from "../time/format";
import type { Stage } from "./stage";

const LIMITS = {
  depth: "its depth",
  "max-nodes": "its limit on nodes",
  "max-memory": "its limit on memory",
  timeout: "its limit on time",
};

export function gapText({ host, start, end, lost, reason }: Gap, zone: Zone): string {
  const until = end ? `to ${formatTime(end, zone, "second")}` : "on";
  const records = lost ? ` (${count(lost, "record")})` : "";
  return `${host}, from ${formatTime(start, zone, "second")} ${until}: ${reason}${records}.`;
}

export function blindSpotText({ host, reason }: BlindSpot): string {
  return `${host}: ${reason}.`;
}

export function sealText(seal: HostSeal, zone: Zone): string {
  const { host, state, sessions, verified_sessions, verified_until, imports } = seal;
  const until = verified_until
    ? `, the latest up to ${formatTime(verified_until, zone, "clock")}`
    : "";
  const imported = imports
    ? `. Imported logs: ${imports.state}; ${imports.verified_sessions} of ${imports.sessions} verified`
    : "";
  return `${host}: ${state}; ${verified_sessions} of ${count(sessions, "session")} verified${until}${imported}`;
}

export function cutText({ direction, limit, frontier }: Truncated): string {
  const what = direction === "back" ? "causes" : "effects";
  return `The trace hit ${LIMITS[limit]}, so ${count(frontier.length, "node")} may have more ${what}.`;
}

/** Each count of what is left out, that is not zero. */
export function tally({ scene, shown, unhidden }: Stage): string[] {
  const left = {
    folded: scene.folded,
    hidden: scene.nodes.size - unhidden.nodes.size,
    "outside the chosen time": unhidden.nodes.size - shown.nodes.size,
  };
  const hosts = [...new Set([...shown.nodes.values()].map((node) => node.host))];
  const parts = Object.entries(left).filter(([, number]) => number > 0);
  return [
    `${count(shown.nodes.size, "node")} on ${hosts.length === 1 ? hosts[0] : count(hosts.length, "host")}`,
    ...parts.map(([why, number]) => count(number, why, why)),
  ];
}
