// The Process tree tab: the processes that are shown, each indented below the one that started it.

import { type ReactNode, useMemo } from "react";
import type { Node } from "../api/types";
import { compareText } from "../text";
import { Time } from "../time/Time";
import { edgesByTime, type Graph } from "../trace/graph";
import { captionOf } from "../trace/labels";
import type { TraceState } from "../trace/state";
import { Empty } from "../ui/States";
import { Table } from "../ui/Table";
import { NodeButton } from "./NodeButton";

/** The number of levels beyond which rows are indented no further. */
const MAX_INDENT = 16;

/** A row of the tree. `op` is the operation by which the parent started this process. */
type Row = { node: Node; depth: number; op?: string };

/**
 * Lists the processes depth first. Reused pids in an incomplete log can form a cycle, so every
 * process is also tried as a root, after those that have no parent.
 */
function rowsOf(graph: Graph): Row[] {
  const processes = [...graph.nodes.values()].filter((node) => node.type === "process");
  processes.sort((a, b) => compareText(a.start ?? "", b.start ?? ""));
  const children = new Map(processes.map(({ id }) => [id, [] as Row[]]));
  const hasParent = new Set<string>();
  for (const { cause, effect, op } of edgesByTime(graph)) {
    if (!["fork", "exec", "unit"].includes(op) || !children.has(cause)) continue;
    children.get(cause)!.push({ node: graph.nodes.get(effect)!, depth: 0, op });
    hasParent.add(effect);
  }
  const startingPoints = [...processes.filter(({ id }) => !hasParent.has(id)), ...processes];
  const rows = new Map<string, Row>();
  const stack = startingPoints.map((node): Row => ({ node, depth: 0 })).reverse();
  for (let row = stack.pop(); row; row = stack.pop()) {
    if (rows.has(row.node.id)) continue;
    rows.set(row.node.id, row);
    for (const child of children.get(row.node.id)?.toReversed() ?? []) {
      stack.push({ ...child, depth: row.depth + 1 });
    }
  }
  return [...rows.values()];
}

export function ProcessTree({ trace }: { trace: TraceState }): ReactNode {
  const rows = useMemo(() => rowsOf(trace.shown), [trace.shown]);
  if (rows.length === 0) return <Empty>There is no process in this trace.</Empty>;
  const renderRow = ({ node, depth, op }: Row): ReactNode => (
    <tr key={node.id} aria-current={node.id === trace.view.select}>
      <td>
        <div className="row" style={{ paddingLeft: 16 * Math.min(depth - 1, MAX_INDENT) }}>
          {depth > 0 && <span className="branch" role="img" aria-label={`level ${depth}`} />}
          <NodeButton trace={trace} node={node} />
          {op === "exec" && <span className="tag">exec</span>}
        </div>
      </td>
      <td>
        <span className="recorded clamped">{captionOf(node).subtitle}</span>
      </td>
      <td className="nowrap">{node.user ?? node.uid}</td>
      <td>{node.start && <Time value={node.start} precision="clock" />}</td>
    </tr>
  );
  return (
    <div className="scroll">
      <Table
        aria-label="Process tree"
        className="tree"
        columns={["Process", "Arguments", "User", "Start"]}
        items={rows}
        pageSize={200}
        renderRow={renderRow}
      />
    </div>
  );
}
