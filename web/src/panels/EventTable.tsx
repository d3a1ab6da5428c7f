// The Events tab: the edges that are shown, as a table in time order that can be filtered.

import { type ReactNode, useMemo, useState } from "react";
import type { Edge } from "../api/types";
import { Time } from "../time/Time";
import { edgesByTime, linkKey } from "../trace/graph";
import { nameOf, qualifiersOf, verbOf } from "../trace/labels";
import type { TraceState } from "../trace/state";
import { CopyButton } from "../ui/Controls";
import { Empty } from "../ui/States";
import { Table } from "../ui/Table";
import { NodeButton } from "./NodeButton";

const COLUMNS = ["Time", "Cause", "Flow", "Effect"];

export function EventTable({ trace }: { trace: TraceState }): ReactNode {
  const { shown, view } = trace;
  const [filter, setFilter] = useState("");
  const allEdges = useMemo(() => edgesByTime(shown), [shown]);
  const toTextLine = (edge: Edge): string => {
    const cause = shown.nodes.get(edge.cause)!;
    const effect = shown.nodes.get(edge.effect)!;
    return [edge.start, nameOf(cause), verbOf(edge, cause), nameOf(effect)].join("\t");
  };
  const edges = filter
    ? allEdges.filter((edge) => toTextLine(edge).toLowerCase().includes(filter.toLowerCase()))
    : allEdges;
  const renderRow = (edge: Edge, index: number): ReactNode => (
    <tr
      key={index}
      aria-current={[edge.cause, edge.effect, linkKey(edge)].includes(view.select ?? "")}
    >
      <td>
        <Time value={edge.start} precision="clock" />
      </td>
      <td>
        <NodeButton trace={trace} node={shown.nodes.get(edge.cause)} />
      </td>
      <td>
        <button className="node" onClick={() => trace.choose(linkKey(edge))}>
          {verbOf(edge, shown.nodes.get(edge.cause))}
          {qualifiersOf(edge).map(({ name }) => name !== "joined" && ` (${name})`)}
        </button>
      </td>
      <td>
        <NodeButton trace={trace} node={shown.nodes.get(edge.effect)} />
      </td>
    </tr>
  );
  return (
    <div className="scroll">
      <div className="row">
        <input
          type="search"
          aria-label="Filter the events"
          placeholder="Filter the events"
          value={filter}
          onChange={(event) => setFilter(event.target.value)}
        />
        <CopyButton subject="these events" text={() => edges.map(toTextLine).join("\n")} />
      </div>
      <Table
        aria-label="Events"
        columns={COLUMNS}
        items={edges}
        pageSize={200}
        renderRow={renderRow}
      />
      {edges.length === 0 && <Empty>No event of this trace matches.</Empty>}
    </div>
  );
}
