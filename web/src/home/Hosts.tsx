// The home page's table of hosts: what is recorded of each, and what is missing.

import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, unwrap } from "../api/client";
import type { Gap, Host, StoreStatus } from "../api/types";
import { timeZone } from "../preferences";
import { pluralize } from "../text";
import { formatDuration, toMillis } from "../time/format";
import { Time } from "../time/Time";
import { BlindSpotsChip, GapsChip, SealsChip } from "../trace/Caveats";
import { describeBlindSpot, describeGap } from "../trace/caveatText";
import { Table } from "../ui/Table";

/** A bar for the host's recorded time, with its gaps marked. */
function Coverage({ host: { start, end }, gaps }: { host: Host; gaps: Gap[] }): ReactNode {
  const lengthMs = toMillis(end) - toMillis(start);
  const fractionAt = (time: string): number =>
    Math.min(Math.max((toMillis(time) - toMillis(start)) / (lengthMs || 1), 0), 1);
  return (
    <div className="row">
      <svg className="coverage" aria-hidden>
        <rect y={4} width="100%" height={6} />
        {gaps.map((gap, index) => {
          const from = fractionAt(gap.start);
          const to = fractionAt(gap.end ?? end);
          return (
            <rect
              key={index}
              className="gap"
              x={`${98 * from}%`}
              y={1}
              width={`${2 + 98 * (to - from)}%`}
              height={12}
            />
          );
        })}
      </svg>
      <span className="nowrap">{formatDuration(lengthMs)}</span>
    </div>
  );
}

export function Hosts({ status }: { status: StoreStatus }): ReactNode {
  const zone = timeZone.use();
  const query = useQuery({
    queryKey: ["agents"],
    queryFn: () => unwrap(api.GET("/api/v1/agents")),
  });
  const agents = new Map(query.data?.agents.map((agent) => [agent.host, agent]));
  const columns = [
    "Host",
    ...(agents.size ? ["Agent"] : []),
    "Recorded",
    "Coverage",
    "Size",
    "Not known",
  ];
  const renderRow = (host: Host): ReactNode => {
    const isOfHost = (item: { host: string }): boolean => item.host === host.host;
    return (
      <tr key={host.host}>
        <td className="recorded">{host.host}</td>
        {agents.size > 0 && <td className="nowrap">{agents.get(host.host)?.state ?? "none"}</td>}
        <td>
          <Time value={host.horizon ?? host.start} /> to <Time value={host.end} />
        </td>
        <td>
          <Coverage host={host} gaps={status.gaps.filter(isOfHost)} />
        </td>
        <td className="nowrap">{pluralize(host.edges, "flow")}</td>
        <td>
          <div className="row popovers-end">
            <GapsChip texts={status.gaps.filter(isOfHost).map((gap) => describeGap(gap, zone))} />
            <SealsChip seals={[host.seal]} />
            <BlindSpotsChip texts={status.blind_spots.filter(isOfHost).map(describeBlindSpot)} />
          </div>
        </td>
      </tr>
    );
  };
  return (
    <section className="card" aria-label="Hosts">
      <h2>Hosts</h2>
      <Table
        className="hosts"
        columns={columns}
        items={status.hosts}
        pageSize={20}
        renderRow={renderRow}
      />
    </section>
  );
}
